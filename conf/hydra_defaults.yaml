# @package _global_
# A run's files are in output_dir; Hydra itself writes none.
defaults:
  - _self_
  - override /hydra/launcher: local
  - override /hydra/help: tandemrl
  - override /hydra/hydra_logging: none
  - override /hydra/job_logging: none

hydra:
  output_subdir: null
  sweep:
    dir: .
    subdir: .
