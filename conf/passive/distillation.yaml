# Regression on the active agent's values of all actions.
name: distillation
_target_: tandemrl.algorithms.Distillation
