# QR-DQN (Dabney et al., 2018).
name: qr_dqn
_target_: tandemrl.algorithms.QRDQN
quantiles: 201  # per action
kappa: 1.0  # Huber threshold, in units of return
