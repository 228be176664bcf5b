action_gap:
  _target_: tandemrl.callbacks.ActionGap
