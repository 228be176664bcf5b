greedy_in_data:
  _target_: tandemrl.callbacks.GreedyInData
