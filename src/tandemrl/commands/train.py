"""`tandemrl [overrides]`: one run in this process, or else a sweep."""

import logging
from collections.abc import Sequence
from contextlib import closing

from tandemrl.commands.invocation import continue_command, report_command, tensorboard_command
from tandemrl.config.effects import cautions
from tandemrl.config.study import Study
from tandemrl.errors import TandemError
from tandemrl.runs import forking
from tandemrl.runs.changed_defaults import refuse_changed_defaults
from tandemrl.runs.placement import Placed, output_root, place, traceback_of
from tandemrl.runs.signals import StopSignals
from tandemrl.runs.table import change_notices

log = logging.getLogger(__name__)


def train(study: Study, arguments: Sequence[str]) -> int:
    jobs = study.jobs()
    root = output_root(jobs[0].config.output_dir)
    jobs = forking.with_fork_iterations(jobs, root)
    refuse_changed_defaults(jobs, root, continue_command(arguments, root))
    placed = place(jobs, root, is_sweep=study.is_sweep)
    forking.check_trunks(placed)
    for line in change_notices(root, [job.folder for job in placed]):
        log.warning(line)
    if study.is_sweep:
        from tandemrl.commands.sweep import sweep

        return sweep(study, placed, root, arguments)
    (job,) = placed
    if job.finished:
        job.revisit()
        print("This run is already finished. Raise trainer.iterations to extend it.")
        return _summarise(job)
    signal = _fit(job, continue_command(arguments, root))
    if job.finished:
        return _summarise(job)
    command = continue_command(arguments, job.folder.path)
    print(f"Stopped and saved at step {job.folder.status().step:,}. To continue:\n  {command}")
    return 128 + (signal or 0)


def _fit(job: Placed, command: str) -> int | None:
    """Returns the signal that stopped the run, if any."""
    continues = not job.folder.in_use() and job.checkpoint()
    # These load torch, which takes seconds.
    from tandemrl.callbacks import ProgressBar
    from tandemrl.config import build
    from tandemrl.runs.recorder import build_pair
    from tandemrl.runs.recording import Assignment
    from tandemrl.trainer import Trainer

    config, jobs = job.config, [(job, "passive")]
    with closing(build_pair(jobs, config.schedule.plain())) as pair:
        trainer = Trainer(
            **build.trainer_settings(config),
            callbacks=[*build.callbacks(config), ProgressBar()],
            output_dir=Assignment(jobs, command, should_stop=lambda: bool(signals.received)),
        )
        trainer.setup(pair)
        for caution in cautions(config):
            log.warning(caution)
        print(f"{'Continuing' if continues else 'Training'} in {job.folder.path}")
        print("\n".join(trainer.describe(pair)), flush=True)
        signals = StopSignals()
        try:
            trainer.fit(pair)
        except Exception as error:
            if details := traceback_of(error):
                raise TandemError(details) from None
            raise
    return signals.received


def _summarise(job: Placed) -> int:
    status, root = job.folder.status(), job.folder.path
    returns = ", ".join(f"{agent} {value:.1f}" for agent, value in status.returns.items())
    print(f"Finished {status.step:,} steps." + (f" Last evaluation: {returns}." if returns else ""))
    if status.remarks:
        print(status.remarks)
    print(f"Results: {root / 'results.csv'}")
    print(f"Figures: {report_command(root)}")
    if job.config.logging.tensorboard:
        print(f"Curves:  {tensorboard_command(root)}")
    return 0
