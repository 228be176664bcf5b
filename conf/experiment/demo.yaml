# @package _global_
# The tandem effect in seconds: a narrow, deep network and a short replay bring it on early.
network:
  width: 32
  depth: 4
replay:
  capacity: 5000
trainer:
  iterations: 50
  train_steps: 2000
