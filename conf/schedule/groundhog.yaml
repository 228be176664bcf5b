# After the fork, the active agent trains and plays, but starts each iteration as it was at the fork.
name: groundhog
fork_iteration: ${suite.fork_iteration}
fork_from: null  # a run, or a sweep, whose checkpoint saves training up to the fork
rewinds: true
epsilon: null  # after the fork; null: the training epsilon goes on
