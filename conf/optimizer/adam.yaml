name: adam
_target_: tandemrl.optim.Adam
lr: ${suite.adam_lr}
eps: ${oc.select:suite.adam_eps,3.125e-4}  # outside the root
beta1: 0.9
beta2: 0.999
weight_decay: 0.0  # decoupled
clip_norm: ${oc.select:suite.clip_norm,0.0}  # of the whole gradient; 0: none
