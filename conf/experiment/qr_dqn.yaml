# @package _global_
# Figure 29. Does a distributional passive agent do better?
defaults:
  - override /env: atari

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env.game: breakout,pong,seaquest,space_invaders
      passive: dqn,qr_dqn
      seed: range(5)
