# @package _global_
# Figure 7. How much data from its own play does the passive agent need?
defaults:
  - override /env: atari

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env.game: breakout,pong,seaquest,space_invaders
      passive.own_data: 0,0.1,0.2,0.5
      seed: range(5)
