# @package _global_
# Figure 19. Does regression on the active agent's values close the gap?
defaults:
  - override /env: atari

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      env.game: breakout,pong,seaquest,space_invaders
      passive: dqn,distillation
      seed: range(5)
