# @package _global_
# Figure 6. Does evaluating the frozen policy, in place of improving it, prevent the collapse?
defaults:
  - override /env: atari
  - override /schedule: fork_fixed_policy
  - override /passive: sarsa

sweep:
  unforked: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env.game: breakout,pong,seaquest,space_invaders
      schedule.fork_iteration: 25,50,100
      seed: range(5)
