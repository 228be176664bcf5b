# @package _global_
# Figure 1. How much worse is a passive agent on the same batches?
defaults:
  - override /env: atari

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env.game: breakout,pong,seaquest,space_invaders
      seed: range(5)
