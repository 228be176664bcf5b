# DQN with passive.optimizer.weight_decay set to `strength`.
name: weight_decay
_target_: tandemrl.algorithms.WeightDecay
strength: ${oc.select:suite.tuned.strength,0.1}
