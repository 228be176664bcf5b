seed: 0
output_dir: run
env:
  name: cartpole
  max_episode_steps: 200
  sticky_actions: 0.0
  reward_clip: 1.0
  terminal_cap: false
network:
  name: mlp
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
agent:
  discount: 0.99
  loss: mse
  double: true
  update_period: 4
  target_period: 100
  n_step: 1
  rescale: false
  reset_period: 0
  reset_layers: 0
epsilon:
  start: 0.01
  end: 0.01
  decay_steps: 0
  eval: 0.001
  spread: 0.0
replay:
  capacity: 60
  warmup: 50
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
  name: dqn
  targets: own
  network: {}
  optimizer:
    lr: 1.0e+30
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
  iterations: 3
  train_steps: 40
  eval_steps: 10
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
