# @package _global_
defaults:
  - /classic_control
  - _self_

env:
  name: acrobot
  _target_: tandemrl.envs.Acrobot
  max_episode_steps: 500
