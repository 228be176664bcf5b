# @package _global_
# Figure 14. Does the tandem effect survive in a recurrent agent with many actors?
defaults:
  - override /env: atari
  - override /network: r2d2
  - override /optimizer: adam

env:
  reward_clip: null
network:
  dueling: true
agent:
  discount: ${suite.sizes.discount}
  loss: half_mse
  n_step: 5
  rescale: true
  update_period: ${suite.sizes.update_period}
  target_period: ${suite.sizes.target_period}
epsilon:
  start: ${epsilon.end}
  end: 0.4
  decay_steps: 0
  spread: 7
  eval: 0.001
replay:
  capacity: ${suite.sizes.capacity}
  warmup: ${suite.sizes.warmup}
  batch_size: ${suite.sizes.batch_size}
  burn_in: ${suite.sizes.burn_in}
  sequence_length: ${suite.sizes.sequence_length}
  sequence_period: ${suite.sizes.sequence_period}
  priority_exponent: 0.9
collector:
  actors: ${suite.sizes.actors}
trainer:
  iterations: ${suite.sizes.iterations}
  train_steps: ${suite.sizes.train_steps}
  eval_steps: ${suite.sizes.eval_steps}

suite:
  all_actions: true
  terminal_life: false
  clip_norm: 80
  adam_eps: 1.0e-3
  adam_lr: ${suite.sizes.lr}
  memory: ${suite.sizes.memory}
  refresh: ${suite.sizes.refresh}
  fork_iteration: ${suite.sizes.fork_iteration}
  sizes: ${suite.all_sizes.${suite.name}}
  all_sizes:
    atari:  # R2D2's own
      width: 512
      memory: 512
      lr: 1.0e-4
      discount: 0.997
      actors: 256
      refresh: 400
      burn_in: 40
      sequence_length: 80
      sequence_period: 40
      batch_size: 64
      capacity: 4_000_000  # 100,000 sequences
      warmup: 200_000  # 5,000 sequences
      update_period: 640  # four sequences sampled for each one stored
      target_period: 1_600_000  # 2,500 updates
      iterations: 200
      train_steps: 480_000  # 150,000 updates in all, as in the Tandem RL paper
      eval_steps: 125_000
      fork_iteration: 50
    minatar:
      width: 128
      memory: 64
      lr: 1.0e-3
      discount: 0.99
      actors: 32
      refresh: 20
      burn_in: 4
      sequence_length: 12
      sequence_period: 6
      batch_size: 16
      capacity: 100_000
      warmup: 5000
      update_period: 64
      target_period: 6400
      iterations: 20
      train_steps: 40_000
      eval_steps: 4000
      fork_iteration: 10
    classic:
      width: 64
      memory: 32
      lr: 1.0e-3
      discount: 0.99
      actors: 16
      refresh: 20
      burn_in: 4
      sequence_length: 24
      sequence_period: 12
      batch_size: 16
      capacity: 50_000
      warmup: 1000
      update_period: 32
      target_period: 1600
      iterations: 40
      train_steps: 5000
      eval_steps: 2000
      fork_iteration: 20
