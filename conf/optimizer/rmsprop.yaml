# Centred, with the paper's values for Atari, the only suite where it uses RMSProp.
name: rmsprop
_target_: tandemrl.optim.RMSProp
lr: 2.5e-4
eps: 9.765625e-6  # 0.01 / 32^2, inside the root
decay: 0.95
weight_decay: 0.0  # decoupled
clip_norm: ${oc.select:suite.clip_norm,0.0}  # of the whole gradient; 0: none
schedule: constant  # or linear, cosine
schedule_steps: null  # over which the rate falls
schedule_end: 0.0  # the last rate, as a share of lr
