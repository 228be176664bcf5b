# @package _global_
# Figure 24. Is the variety of a policy in training enough, without its progress?
defaults:
  - override /env: atari
  - override /schedule: groundhog

sweep:
  unforked: true

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env.game: breakout,pong,seaquest,space_invaders
      schedule.fork_iteration: 25,50,100
      seed: range(5)
