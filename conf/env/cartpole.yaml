# @package _global_
defaults:
  - /classic_control
  - _self_

env:
  name: cartpole
  max_episode_steps: 200
