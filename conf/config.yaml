# Every count of steps is in agent steps. `env` brings its suite's values for all that is missing here.
defaults:
  - _self_
  - network: mlp
  - optimizer: adam
  - active: dqn
  - passive: dqn
  - schedule: tandem
  - env: cartpole
  - experiment: null
  - override hydra/launcher: joblib
  - override hydra/help: tandemrl
  - override hydra/hydra_logging: none
  - override hydra/job_logging: none

seed: 0
output_dir: null  # a new folder under outputs/

env:
  sticky_actions: 0.0  # probability of repeating the previous action
  reward_clip: 1.0  # for learning only; null: none
  terminal_cap: false  # true: nothing is bootstrapped at an episode's cap

agent:
  discount: 0.99
  double: true
  update_period: 4

active:  # `network`, `optimizer` and `agent` here override the shared ones for this learner
  network: {}
  optimizer: {}
  agent: {}

passive:
  updates: 1  # per active update
  own_data: 0.0  # share of each batch that comes from its own play
  tied_layers: 0  # first layers that follow the active agent's
  frozen_layers: 0  # first layers that keep their starting weights
  replay_capacity: null  # null: replay.capacity
  twin: false  # start from the active agent's weights
  reinit: false  # at a fork, start from fresh weights
  network: {}
  optimizer: {}
  agent: {}

trainer:
  device: auto
  precision: 32
  threads: null  # one, or what the run has used so far
  compile: false

checkpoint:
  every_seconds: 60  # null: only on stopping
  keep_replay: true  # false: a finished run drops its replay, and cannot be extended

logging:
  tensorboard: true
  diagnostics: true

sweep:
  group: true  # jobs share what they have in common
  unforked: false  # add the plain run to each forked one

hydra:  # A run's files are in output_dir; Hydra itself writes none.
  output_subdir: null
  sweep:
    dir: .
    subdir: .
