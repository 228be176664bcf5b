# @package _global_
# Figure 15. The tandem effect on MinAtar.
defaults:
  - override /env: minatar

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env.game: asterix,breakout,freeway,seaquest,space_invaders
      seed: range(10)
