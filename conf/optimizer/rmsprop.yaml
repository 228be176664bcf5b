# Centred, with the paper's values for Atari, the only suite where it uses RMSProp.
name: rmsprop
lr: 2.5e-4
eps: 9.765625e-6  # 0.01 / 32^2, inside the root
decay: 0.95
