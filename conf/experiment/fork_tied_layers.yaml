# @package _global_
# Figure 27. How many frozen layers prevent the collapse?
defaults:
  - override /env: atari
  - override /schedule: fork_fixed_policy

sweep:
  unforked: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env.game: breakout,pong,space_invaders
      schedule.fork_iteration: 25,50,100
      passive.frozen_layers: 0,1,2,3,4
      seed: range(5)
