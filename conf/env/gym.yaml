# @package _global_
# Any Gymnasium environment with discrete actions.
defaults:
  - /gymnasium
  - _self_
  - override /network: auto

env:
  name: gym
  _target_: tandemrl.envs.RegisteredEnv
  id: null  # `module:Name-v0` imports the module first
  kwargs: {}
  max_episode_steps: null  # the registered limit, or else 27,000
