# @package _global_
# Figures 3 (bottom) and 18. Does a noisier environment narrow the gap?
defaults:
  - override /env: atari

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env.game: breakout,pong,seaquest,space_invaders
      env.sticky_actions: 0,0.25
      seed: range(5)
