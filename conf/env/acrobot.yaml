# @package _global_
defaults:
  - /classic_control
  - _self_

env:
  name: acrobot
  max_episode_steps: 500
