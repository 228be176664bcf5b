# DQN's target as a histogram, learnt by cross-entropy (Farebrother et al., 2024).
name: hl_gauss
_target_: tandemrl.algorithms.HLGauss
atoms: 51  # bins
v_min: ${oc.select:suite.lowest_value,-10.0}  # the range of discounted returns that it can hold
v_max: ${oc.select:suite.value_limit,10.0}
smoothing: 0.75  # the Gaussian's standard deviation, in bins
