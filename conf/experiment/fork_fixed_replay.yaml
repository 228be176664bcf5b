# @package _global_
# Figure 5. Can a trained agent keep its skill on a frozen replay?
defaults:
  - override /env: atari
  - override /schedule: fork_fixed_replay

sweep:
  unforked: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env.game: breakout,pong,seaquest,space_invaders
      schedule.fork_iteration: 25,50,100
      seed: range(5)
