# DQN with a penalty on similar features in consecutive states (Kumar et al., 2022).
name: dr3
_target_: tandemrl.algorithms.DR3
coefficient: 0.001
