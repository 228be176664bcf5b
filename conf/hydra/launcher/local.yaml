# Workers on this machine, which the command starts itself.
n_jobs: -1  # at most so many at a time; -1: as the cores and the memory allow
