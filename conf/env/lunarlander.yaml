# @package _global_
defaults:
  - /classic_control
  - _self_

env:
  name: lunarlander
  _target_: tandemrl.envs.LunarLander
  max_episode_steps: 1000
trainer:
  iterations: 125
  train_steps: 4000
suite:
  fork_iteration: 25
