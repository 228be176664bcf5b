name: adam
lr: ${suite.adam_lr}
eps: 3.125e-4  # outside the root
beta1: 0.9
beta2: 0.999
