seed: 0
output_dir: run
note: null
tags: []
env:
  name: gym
  max_episode_steps: 15
  sticky_actions: 0.0
  reward_clip: null
  terminal_cap: false
  wrappers: []
  observation_layout: auto
  observation_scale: auto
  id: CartPole-v1
  kwargs: {}
network:
  name: auto
  width: 4
  depth: 1
  dueling: false
  layer_norm: false
optimizer:
  name: adam
  lr: 0.001
  eps: 0.0003125
  beta1: 0.9
  beta2: 0.999
  weight_decay: 0.0
  clip_norm: 0.0
  schedule: linear
  schedule_steps: 200
  schedule_end: 0.0
agent:
  discount: 0.99
  loss: mse
  double: true
  update_period: 4
  target_period: 100
  tau: 0.1
  n_step: 1
  rescale: false
  reset_period: 0
  reset_layers: 0
epsilon:
  start: 1.0
  end: 0.1
  decay_steps: 10000
  eval: 0.001
  spread: 0.0
replay:
  capacity: 60
  warmup: 10
  batch_size: 8
  priority_exponent: 0.0
  importance_exponent: 0.6
  sequence_length: 0
  burn_in: 0
  sequence_period: null
  record: false
collector:
  name: embedded
  actors: 1
active:
  name: dqn
  network: {}
  optimizer: {}
  agent: {}
passive:
  name: bcq
  network: {}
  optimizer: {}
  agent: {}
  updates: 1
  own_data: 0.5
  tied_layers: 0
  frozen_layers: 0
  replay_capacity: null
  twin: false
  reinit: false
  play_share: 0.0
  dataset: null
  threshold: 0.3
  separate_imitation: true
schedule:
  name: tandem
trainer:
  iterations: 2
  train_steps: 40
  eval_steps: 10
  device: cpu
  precision: '32'
  threads: null
checkpoint:
  every_seconds: 60.0
  keep_replay: true
logging:
  tensorboard: false
  diagnostics: true
sweep:
  group: true
  unforked: false
