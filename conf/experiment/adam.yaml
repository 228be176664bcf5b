# @package _global_
# Figure 20. Does the gap depend on the optimizer?
defaults:
  - override /env: atari

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env.game: breakout,pong,seaquest,space_invaders
      optimizer: rmsprop,adam
      seed: range(5)
