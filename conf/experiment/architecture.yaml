# @package _global_
# Figures 8 and 28. How do width and depth change the gap?

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env: cartpole,acrobot,mountaincar,lunarlander
      network.depth: 0,1,2
      network.width: 4,128,512
      seed: range(10)
