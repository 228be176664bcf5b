seed: 0
output_dir: run
env:
  name: cartpole
  max_episode_steps: 30
  sticky_actions: 0.0
  reward_clip: null
  terminal_cap: false
network:
  name: r2d2
  width: 4
  depth: 1
  memory: 3
  dueling: true
  layer_norm: false
optimizer:
  name: adam
  lr: 0.001
  eps: 0.001
  beta1: 0.9
  beta2: 0.999
  weight_decay: 0.0
  clip_norm: 80.0
agent:
  discount: 0.99
  loss: half_mse
  double: true
  update_period: 6
  target_period: 25
  n_step: 3
  rescale: true
  reset_period: 0
  reset_layers: 0
epsilon:
  start: 0.2
  end: 0.2
  decay_steps: 0
  eval: 0.001
  spread: 7.0
replay:
  capacity: 100
  warmup: 30
  batch_size: 4
  priority_exponent: 0.9
  importance_exponent: 0.6
  sequence_length: 6
  burn_in: 2
  sequence_period: 4
  record: true
collector:
  name: embedded
  actors: 3
active:
  name: dqn
  network: {}
  optimizer: {}
  agent: {}
passive:
  name: rem
  heads: 2
  network: {}
  optimizer: {}
  agent: {}
  updates: 1
  own_data: 0.0
  tied_layers: 0
  frozen_layers: 0
  replay_capacity: null
  twin: false
  reinit: false
  play_share: 0.0
  dataset: null
schedule:
  name: tandem
trainer:
  iterations: 2
  train_steps: 40
  eval_steps: 30
  device: cpu
  precision: '32'
  threads: null
  compile: false
checkpoint:
  every_seconds: 60.0
  keep_replay: true
logging:
  tensorboard: false
  diagnostics: true
sweep:
  group: true
  unforked: false
