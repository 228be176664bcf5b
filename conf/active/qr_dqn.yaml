# QR-DQN (Dabney et al., 2018).
name: qr_dqn
quantiles: 201  # per action
kappa: 1.0  # Huber threshold, in units of return
