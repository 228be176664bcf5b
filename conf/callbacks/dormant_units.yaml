dormant_units:
  _target_: tandemrl.callbacks.DormantUnits
  threshold: 0.025  # against the layer's mean activation
