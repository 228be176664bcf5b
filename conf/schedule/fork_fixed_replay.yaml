# After the fork, the active agent and the replay are both frozen.
name: fork_fixed_replay
fork_iteration: ${suite.fork_iteration}
fork_from: null  # a run, or a sweep, whose checkpoint saves training up to the fork
active_learns: false
collects: false
