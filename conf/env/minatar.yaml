# @package _global_
defaults:
  - override /network: minatar

env:
  name: minatar
  _target_: tandemrl.envs.MinAtar
  game: breakout
  reward_clip: 1.0
  sticky_actions: 0.1
  max_episode_steps: 27_000  # the authors' 1e8 lets an idle Seaquest agent run for ever
agent:
  loss: mse
  target_period: 1000
epsilon:
  start: 1.0
  end: 0.01
  decay_steps: 250_000
  eval: 0.001
replay:
  capacity: 100_000
  warmup: 1000
  batch_size: 32
trainer:
  iterations: 10
  train_steps: 1_000_000
  eval_steps: 125_000
suite:
  name: minatar
  adam_lr: 2.5e-4
  fork_iteration: 5  # the paper forks on Atari only
