# @package _global_
defaults:
  - custom  # classic control's settings

env:
  name: cue
  _target_: cue.Cue
  delay: 20
