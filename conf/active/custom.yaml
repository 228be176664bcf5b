# Chosen by typing active._target_=module.Class, an `Algorithm`. Further keys are its arguments.
name: custom
_target_: null
