visited:
  _target_: tandemrl.callbacks.Visited
