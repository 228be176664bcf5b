# Categorical DQN (Bellemare et al., 2017).
name: c51
_target_: tandemrl.algorithms.C51
atoms: 51
v_min: ${oc.select:suite.lowest_value,-10.0}  # the range of discounted returns that it can hold
v_max: ${oc.select:suite.value_limit,10.0}
