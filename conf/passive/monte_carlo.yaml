# Regression on the returns of finished episodes.
name: monte_carlo
_target_: tandemrl.algorithms.MonteCarlo
