# @package _global_
# Figures 3 (top) and 17. Does a more exploratory active agent narrow the gap?
defaults:
  - override /env: atari

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env.game: breakout,pong,seaquest,space_invaders
      epsilon.end: 0.001,0.003,0.01,0.03,0.1
      seed: range(5)
