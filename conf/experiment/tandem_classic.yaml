# @package _global_
# Figure 12. The tandem effect in classic control.

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env: cartpole,acrobot,mountaincar,lunarlander
      seed: range(10)
