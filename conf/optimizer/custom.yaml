# Chosen by typing optimizer._target_=module.Class, a `torch.optim` class. Further keys are its arguments.
name: custom
_target_: null
lr: ${suite.adam_lr}
