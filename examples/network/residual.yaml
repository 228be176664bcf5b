name: residual
_target_: residual.Residual
width: 64
depth: 2
