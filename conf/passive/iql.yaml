# Implicit Q-learning (Kostrikov et al., 2022).
name: iql
_target_: tandemrl.algorithms.IQL
expectile: 0.7  # of the data's action values, which the state's value learns
beta: 3.0  # how strongly the policy prefers actions with a high advantage
