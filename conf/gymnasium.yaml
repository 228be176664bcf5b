# @package _global_
# For any Gymnasium task: classic control's settings, but raw rewards, and exploration that starts at 1.
defaults:
  - /classic_control
  - _self_

env:
  reward_clip: null
  wrappers: []  # as in [minigrid.wrappers.ImgObsWrapper]
  observation_layout: auto  # or channels_first, channels_last, flat
  observation_scale: auto  # or a number that multiplies
epsilon:
  start: 1.0
  end: 0.1
  decay_steps: ${suite.decay_steps}
suite:
  decay_steps: 10_000
