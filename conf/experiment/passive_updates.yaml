# @package _global_
# Figure 21. Does the passive agent just need more updates?
defaults:
  - override /env: atari

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env.game: breakout,pong,seaquest,space_invaders
      passive.updates: 1,2,4
      seed: range(5)
