# @package _global_
# Figure 25. Does the collapse need bootstrapping?
defaults:
  - override /env: atari
  - override /schedule: fork_fixed_policy
  - override /passive: monte_carlo

sweep:
  unforked: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env.game: breakout,pong,seaquest,space_invaders
      schedule.fork_iteration: 25,50,100
      seed: range(5)
