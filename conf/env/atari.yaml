# @package _global_
# An agent step is four frames, so an iteration is a million frames.
defaults:
  - override /network: nature
  - override /optimizer: rmsprop

env:
  name: atari
  _target_: tandemrl.envs.Atari
  game: breakout
  reward_clip: 1.0
  max_episode_steps: 27_000
  all_actions: ${suite.all_actions}  # false: the game's minimal set
  terminal_life: ${suite.terminal_life}  # a lost life stops bootstrapping
agent:
  loss: huber
  target_period: 30_000
epsilon:
  start: 1.0
  end: 0.01
  decay_steps: 1_000_000
  eval: 0.01
replay:
  capacity: 1_000_000
  warmup: 50_000
  batch_size: 32
trainer:
  iterations: 200
  train_steps: 250_000
  eval_steps: 125_000
suite:
  name: atari
  all_actions: false
  terminal_life: true
  adam_lr: 5.0e-5
  fork_iteration: 50
