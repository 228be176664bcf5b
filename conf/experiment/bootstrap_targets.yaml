# @package _global_
# Figures 2 and 16. Does bootstrapping from the active agent close the gap?
defaults:
  - override /env: atari

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env.game: breakout,pong,seaquest,space_invaders
      passive.targets: own,active_values,active_policy,active_both
      seed: range(5)
