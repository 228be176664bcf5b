# One Slurm job for each group of runs. At the time limit it saves, and goes back into the queue.
defaults:
  - submitit_slurm

timeout_min: 1440
max_num_timeout: 30  # times that a job may be requeued for time
signal_delay_s: 180  # notice before the limit, in which to save
gpus_per_node: 1
cpus_per_task: 4
mem_gb: 16  # the paper's largest replay is planned at 8
