# @package _global_
# Figure 9. How many of the active agent's layers close the gap?
defaults:
  - override /env: atari

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env.game: breakout,pong,seaquest,space_invaders
      passive.tied_layers: 0,1,2,3,4
      seed: range(5)
