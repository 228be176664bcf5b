feature_rank:
  _target_: tandemrl.callbacks.FeatureRank
  delta: 0.01  # the share of the singular values' sum that may be left out
