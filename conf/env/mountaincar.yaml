# @package _global_
defaults:
  - /classic_control
  - _self_

env:
  name: mountaincar
  max_episode_steps: 600
