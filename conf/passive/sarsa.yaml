# Bootstraps from the action that was taken next.
name: sarsa
_target_: tandemrl.algorithms.Sarsa
