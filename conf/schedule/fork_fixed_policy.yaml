# After the fork, the frozen active agent keeps filling the replay.
name: fork_fixed_policy
fork_iteration: ${suite.fork_iteration}
fork_from: null  # a run, or a sweep, whose checkpoint saves training up to the fork
active_learns: false
epsilon: null  # after the fork; null: the training epsilon goes on
