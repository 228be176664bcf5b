# @package _global_
# How much of the tandem gap does each remedy close? Options of `passive` from --config-dir join by themselves.
epsilon:
  decay_steps: ${suite.sizes.decay_steps}
replay:
  capacity: ${suite.sizes.capacity}
trainer:
  iterations: ${suite.sizes.iterations}
  train_steps: ${suite.sizes.train_steps}
  eval_steps: ${suite.sizes.eval_steps}

suite:
  sizes: ${suite.all_sizes.${suite.name}}
  all_sizes:
    classic:
      width: 32
      depth: 4
      decay_steps: ${oc.select:suite.decay_steps,0}  # env=gym keeps its exploration
      capacity: 5000
      iterations: 50
      train_steps: 2000
      eval_steps: 1000
    minatar: {decay_steps: 20_000, capacity: 5000, iterations: 30, train_steps: 10_000, eval_steps: 5000}
    atari: {decay_steps: 1_000_000, capacity: 1_000_000, iterations: 200, train_steps: 250_000, eval_steps: 125_000}
  tuned: ${suite.all_tuned.${suite.name}}
  all_tuned:  # the best of three values each, on other seeds: see docs/remedies.md
    classic: {alpha: 10, threshold: 0.3, temperature: 0.003, heads: 20, strength: 0.01, period: 10_000}
    minatar: {alpha: 1, threshold: 0.5, temperature: 0.003, heads: 3, strength: 0.01, period: 75_000}
    atari: {period: 10_000_000}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      passive: glob(*,exclude=[custom,distillation,monte_carlo,qr_dqn,sarsa])
      seed: range(5)
