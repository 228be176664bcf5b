# @package _global_
# Figure 23. Does more exploration by the frozen policy prevent the collapse?
defaults:
  - override /env: atari
  - override /schedule: fork_fixed_policy

trainer:
  iterations: 150
sweep:
  unforked: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env.game: breakout,pong,seaquest,space_invaders
      schedule.fork_iteration: 50
      schedule.epsilon: 0.003,0.01,0.03,0.1,0.3
      seed: range(5)
