# @package _global_
# Figure 26. Monte-Carlo evaluation of the frozen policy, from fresh weights.
defaults:
  - override /env: atari
  - override /schedule: fork_fixed_policy
  - override /passive: monte_carlo

passive:
  reinit: true
sweep:
  unforked: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env.game: breakout,pong,seaquest,space_invaders
      schedule.fork_iteration: 25,50,100
      seed: range(5)
