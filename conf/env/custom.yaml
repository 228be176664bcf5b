# @package _global_
# Chosen by typing env._target_=module.Class, a Gymnasium environment. Further keys are its arguments.
defaults:
  - /classic_control
  - _self_
  - override /network: auto

env:
  name: custom
  _target_: null
  max_episode_steps: null  # 27,000
