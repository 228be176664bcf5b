# Every count of steps is in agent steps. `env` brings its suite's values for all that is missing here.
defaults:
  - hydra_defaults  # first, so that an experiment can override them
  - _self_
  - network: mlp
  - optimizer: adam
  - active: dqn
  - passive: dqn
  - schedule: tandem
  - collector: embedded
  - callbacks: []
  - env: cartpole
  - experiment: null

seed: 0
output_dir: null  # a new folder under outputs/
note: null  # text of yours; like the tags, no part of the job's identity
tags: []

env:
  sticky_actions: 0.0  # probability of repeating the previous action
  reward_clip: null  # for learning only; the paper's suites clip
  terminal_cap: false  # true: nothing is bootstrapped at an episode's cap

agent:
  discount: 0.99
  double: true
  update_period: 4
  tau: null  # each update moves the target network this share of the way; null: copies
  n_step: 1  # rewards in a target before it bootstraps
  rescale: false  # networks hold values in R2D2's rescaled form
  reset_period: 0  # steps between resets to fresh weights; 0: never
  reset_layers: 0  # how many of the last layers are reset; 0: all

epsilon:
  spread: 0.0  # actor i of N explores with epsilon ^ (1 + spread * i / (N - 1))

replay:
  priority_exponent: 0.0  # 0: uniform
  importance_exponent: 0.6
  sequence_length: 0  # trained steps; 0: single transitions
  burn_in: 0
  sequence_period: null  # steps between sequences' starts; null: their length
  record: false  # keep all play on disk, for `tandemrl export`

collector:
  actors: 1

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
  play_share: 0.0  # share of the active agent's steps whose action it chooses
  dataset: null  # a Minari dataset, to learn from in place of the replay
  network: {}
  optimizer: {}
  agent: {}

trainer:
  device: auto
  precision: 32
  threads: null  # one, or what the run has used so far

checkpoint:
  every_seconds: 60  # null: only on stopping
  keep_replay: true  # false: a finished run drops its replay, and cannot be extended

logging:
  tensorboard: true
  diagnostics: true

sweep:
  group: true  # jobs share what they have in common
  unforked: false  # add the plain run to each forked one
