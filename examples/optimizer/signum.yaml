name: signum
_target_: signum.Signum
lr: 1.0e-4
momentum: 0.9
