"""`tandemrl [overrides]`: one run in this process, or else a sweep."""

from collections.abc import Sequence
from pathlib import Path

from tandemrl.commands.invocation import continue_command, report_command, tensorboard_command
from tandemrl.config.study import Study
from tandemrl.errors import ConfigError
from tandemrl.runs import forking
from tandemrl.runs.placement import Placed, output_root, place
from tandemrl.runs.signals import StopSignals


def train(study: Study, arguments: Sequence[str]) -> int:
    jobs = study.jobs()
    if not study.is_sweep and (launcher := [each for each in study.hydra_overrides if "launcher" in each]):
        raise ConfigError(f"{launcher[0]} has no effect on a single run. Add -m.")
    root = output_root(jobs[0].config.output_dir)
    placed = place(forking.with_fork_iterations(jobs, root), root, is_sweep=study.is_sweep)
    for job in filter(forking.needs_trunk, placed):
        forking.check_trunk(job)
    command = continue_command(arguments, root)
    if study.is_sweep:
        from tandemrl.commands.sweep import sweep

        return sweep(study, placed, root, command)
    return _run(placed[0], root, command)


def _run(job: Placed, root: Path, command: str) -> int:
    if job.finished:
        forking.prepare(job)
        print("This run is already finished. Raise trainer.iterations to extend it.")
        return _summarise(job, root)
    # These load torch, which takes seconds.
    from tandemrl.callbacks import ProgressBar
    from tandemrl.sweep.resources import Resources, check
    from tandemrl.sweep.runner import Runner

    check([job.config], Resources.local())
    forking.prepare(job, patience=2)
    print(f"{'Continuing' if job.folder.status().saved else 'Training'} in {root}", flush=True)
    signals = StopSignals()
    runner = Runner(command=command, should_stop=lambda: bool(signals.received), callbacks=[ProgressBar()])
    runner.run([job])
    if runner.errors:
        raise runner.errors[0]
    if job.finished:
        return _summarise(job, root)
    print(f"Stopped and saved at step {job.folder.status().step:,}. To continue:\n  {command}")
    return 128 + (signals.received or 0)


def _summarise(job: Placed, root: Path) -> int:
    status = job.folder.status()
    returns = ", ".join(f"{agent} {value:.1f}" for agent, value in status.returns.items())
    print(f"Finished {status.step:,} steps." + (f" Last evaluation: {returns}." if returns else ""))
    print(f"Results: {root / 'results.csv'}")
    print(f"Figures: {report_command(root)}")
    if job.config.logging.tensorboard:
        print(f"Curves:  {tensorboard_command(root)}")
    return 0
