seed: 0
output_dir: run_format_1
env:
  name: cartpole
  max_episode_steps: 200
  sticky_actions: 0.0
  reward_clip: 1.0
network:
  name: mlp
  width: 4
  depth: 1
optimizer:
  name: adam
  lr: 0.001
  eps: 0.0003125
  beta1: 0.9
  beta2: 0.999
agent:
  discount: 0.99
  loss: mse
  double: true
  update_period: 4
  target_period: 100
epsilon:
  start: 0.01
  end: 0.01
  decay_steps: 0
  eval: 0.001
replay:
  capacity: 60
  warmup: 10
  batch_size: 8
active:
  name: dqn
  network: {}
  optimizer: {}
  agent: {}
passive:
  name: dqn
  targets: own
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
schedule:
  fork_iteration: 1
  rewinds: true
  epsilon: null
  name: groundhog
  fork_from: null
trainer:
  iterations: 2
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
  tensorboard: true
  diagnostics: true
sweep:
  group: true
  unforked: false
