# @package _global_
# Any Gymnasium environment with discrete actions, under the settings for classic control.
defaults:
  - /classic_control
  - _self_
  - override /network: auto

env:
  name: gym
  id: null  # `module:Name-v0` imports the module first
  kwargs: {}
  max_episode_steps: null  # the registered limit, or else 27,000
