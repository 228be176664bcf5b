# @package _global_
defaults:
  - /classic_control
  - _self_

env:
  name: cartpole
  _target_: tandemrl.envs.CartPole
  max_episode_steps: 200
