# Regression on the returns of finished episodes.
name: monte_carlo
