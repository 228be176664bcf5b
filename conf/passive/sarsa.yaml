# Bootstraps from the action that was taken next.
name: sarsa
