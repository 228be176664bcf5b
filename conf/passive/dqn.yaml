# Double DQN, or plain DQN with agent.double=false.
name: dqn
_target_: tandemrl.algorithms.DQN
targets: own  # or active_values, active_policy, active_both
