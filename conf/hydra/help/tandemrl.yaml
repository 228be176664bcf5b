app_name: tandemrl
header: |
  tandemrl trains an active agent, and a passive one on the same batches (Tandem RL; Ostrovski,
  Castro and Dabney, 2021).
footer: |
  The overrides are Hydra's. --hydra-help lists its other flags.
template: |
  ${hydra.help.header}
  Usage:
    tandemrl [KEY=VALUE ...]          one run, or all of an experiment's
    tandemrl -m KEY=A,B [...]         a sweep
    tandemrl --cfg job [KEY=VALUE]    show every setting, and train nothing
    tandemrl status DIR               each job's state and progress
    tandemrl report DIR               figures, tables and one page, in DIR/report/
    tandemrl evaluate RUN             scores and a video from a checkpoint
    tandemrl export RUN               the replay as a Minari dataset

  Examples:
    tandemrl experiment=demo
    tandemrl env=atari env.game=pong output_dir=outputs/pong
    tandemrl -m seed=0,1,2 passive=dqn,qr_dqn
    tandemrl --config-dir examples experiment=remedies

  Repeat a command with the same output_dir to continue it. --config-path RUN runs a stored job again.

  Groups, chosen as in env=minatar:

  $APP_CONFIG_GROUPS
  Main settings; every count of steps is in agent steps:

  seed, output_dir, note, tags
  env.{game, id, wrappers, sticky_actions, max_episode_steps, reward_clip}
  network.{width, depth, dueling, layer_norm}, optimizer.{lr, weight_decay, schedule}
  agent.{discount, loss, double, update_period, target_period, tau, n_step, reset_period}
  epsilon.{start, end, decay_steps, eval}
  replay.{capacity, warmup, batch_size, priority_exponent, record}
  passive.{targets, updates, own_data, tied_layers, frozen_layers, replay_capacity, twin, reinit}
  passive.{play_share, dataset}
  schedule.{fork_iteration, epsilon, fork_from}
  trainer.{iterations, train_steps, eval_steps, device, precision, threads}

  For one learner alone, put active. or passive. before network, optimizer or agent.

  ${hydra.help.footer}
