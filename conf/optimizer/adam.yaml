name: adam
_target_: tandemrl.optim.Adam
lr: ${suite.adam_lr}
eps: ${oc.select:suite.adam_eps,3.125e-4}  # outside the root
beta1: 0.9
beta2: 0.999
weight_decay: 0.0  # decoupled
clip_norm: ${oc.select:suite.clip_norm,0.0}  # of the whole gradient; 0: none
schedule: constant  # or linear, cosine
schedule_steps: null  # over which the rate falls
schedule_end: 0.0  # the last rate, as a share of lr
