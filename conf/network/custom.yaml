# Chosen by typing network._target_=module.Class, a `torch.nn.Module`. Further keys are its arguments.
name: custom
_target_: null
