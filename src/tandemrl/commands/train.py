"""`tandemrl [overrides]`: one run in this process, or else a sweep."""

import logging
from collections.abc import Sequence

from tandemrl.commands.invocation import continue_command, report_command, tensorboard_command
from tandemrl.config.study import Study
from tandemrl.runs import forking
from tandemrl.runs.changed_defaults import refuse_changed_defaults
from tandemrl.runs.placement import Placed, output_root, place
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
    if not job.folder.in_use():
        job.checkpoint()
    from tandemrl.commands.fit import fit  # This loads torch, which takes seconds.

    signal = fit(job, continue_command(arguments, root))
    if job.finished:
        return _summarise(job)
    command = continue_command(arguments, job.folder.path)
    print(f"Stopped and saved at step {job.folder.status().step:,}. To continue:\n  {command}")
    return 128 + (signal or 0)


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
