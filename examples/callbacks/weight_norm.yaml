weight_norm:
  _target_: weight_norm.WeightNorm
  order: 2
