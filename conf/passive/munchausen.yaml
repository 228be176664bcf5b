# Munchausen DQN (Vieillard et al., 2020).
name: munchausen
_target_: tandemrl.algorithms.Munchausen
temperature: ${oc.select:suite.tuned.temperature,0.03}  # the paper's tau
bonus: 0.9  # its alpha
floor: -1.0  # its l0
