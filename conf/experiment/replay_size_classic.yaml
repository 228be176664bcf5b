# @package _global_
# Figure 22. The passive agent's replay size in classic control.

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env: cartpole,acrobot,mountaincar,lunarlander
      passive.replay_capacity: 500,50_000,500_000
      seed: range(10)
