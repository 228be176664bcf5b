# @package _global_
# The paper's settings for classic control. `suite` holds the values that other groups' options look up.
env:
  reward_clip: 1.0
agent:
  loss: mse
  target_period: 100
epsilon:
  start: ${epsilon.end}
  end: 0.01
  decay_steps: 0
  eval: 0.001
replay:
  capacity: 50_000
  warmup: 500
  batch_size: 128
trainer:
  iterations: 500
  train_steps: 1000
  eval_steps: 1000
suite:
  name: classic
  adam_lr: 1.0e-3
  separate_imitation: true  # of bcq
  value_limit: 100.0  # of c51 and hl_gauss
  lowest_value: -100.0
  fork_iteration: 100  # the paper forks on Atari only
