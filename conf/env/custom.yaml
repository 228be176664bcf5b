# @package _global_
# Chosen by typing env._target_=module.Name, a Gymnasium environment or a function that makes one.
# Further keys are its arguments.
defaults:
  - /gymnasium
  - _self_
  - override /network: auto

env:
  name: custom
  _target_: null
  max_episode_steps: null  # 27,000
