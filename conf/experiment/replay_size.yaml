# @package _global_
# Figure 4. Does a longer memory help the passive agent?
defaults:
  - override /env: atari

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env.game: breakout,pong,seaquest,space_invaders
      passive.replay_capacity: 1_000_000,2_000_000,4_000_000
      seed: range(5)
