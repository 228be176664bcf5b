# @package _global_
defaults:
  - /classic_control
  - _self_

env:
  name: mountaincar
  _target_: tandemrl.envs.MountainCar
  max_episode_steps: 600
