"""`tandemrl -m [overrides]`: check every job, launch the unfinished ones, watch them, and report."""

import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from tqdm import tqdm

from tandemrl.commands.invocation import report_command, tensorboard_command
from tandemrl.config.study import Study
from tandemrl.errors import BusyError, ConfigError
from tandemrl.runs import forking
from tandemrl.runs.placement import Placed
from tandemrl.runs.signals import StopSignals
from tandemrl.runs.table import current_status, table
from tandemrl.sweep.launch import Launch, Order, queued_jobs
from tandemrl.utils.progress import Meter, counted

_KINDS = {"SlurmLauncher": "slurm", "LocalLauncher": "local"}


def sweep(study: Study, jobs: Sequence[Placed], root: Path, command: str) -> int:
    queued = queued_jobs(root)
    unfinished = [job for job in jobs if not job.finished]
    to_run = [job for job in unfinished if job.folder.path.resolve() not in queued]
    counts = {"finished": len(jobs) - len(unfinished), "queued": len(unfinished) - len(to_run)}
    skipped = "".join(f", {count:,} {state}" for state, count in counts.items() if count)
    print(f"{_plural(len(jobs), 'job')} in {root}: {len(to_run):,} to run{skipped}.", flush=True)
    launch = _launch(study, to_run, root, command) if to_run else None
    for job in jobs:
        if job.finished and (
            job.folder.status().state != "finished" or not job.config.checkpoint.keep_replay
        ):
            with suppress(BusyError):
                forking.prepare(job)
    signal = _watch(launch, to_run) if launch else None
    queued = queued_jobs(root)
    statuses = [(job.folder, current_status(job.folder, queued)) for job in jobs]
    print(table(root, statuses))
    left = [job.folder for job in jobs if not job.finished]
    unattended = [folder for folder in left if folder.path.resolve() not in queued]
    if busy := [folder.path.name for folder in unattended if folder.in_use()]:
        print(f"Skipped, because another process is writing there: {', '.join(busy)}.")
    if left:
        print(f"To continue:\n  {command}")
    print(f"Figures: {report_command(root)}")
    if jobs[0].config.logging.tensorboard:
        print(f"Curves:  {tensorboard_command(root)}")
    return 128 + signal if signal else int(bool(unattended))


def _launch(study: Study, jobs: Sequence[Placed], root: Path, command: str) -> Launch:
    # These load torch, which takes seconds.
    from tandemrl.sweep.grouping import Entry, count_workers, disk_bytes, make_tasks
    from tandemrl.sweep.resources import Resources, check

    launcher = study.composer.compose(study.first_choices()).hydra.launcher
    kind = _KINDS.get(launcher._target_.rpartition(".")[2], "machine")
    if kind == "slurm" and not shutil.which("sbatch"):
        raise ConfigError("hydra/launcher asks for Slurm, but sbatch is not here. Submit from a login node.")
    resources = Resources.slurm(launcher) if kind == "slurm" else Resources.local()
    if (asked := launcher.get("n_jobs", 1 if kind == "machine" else -1)) > 0:
        resources = resources._replace(cores=asked * max(job.config.trainer.threads or 1 for job in jobs))
    needs = check([job.config for job in jobs], resources)
    tasks = make_tasks([Entry(*entry) for entry in zip(jobs, needs, strict=True)], resources)
    workers = count_workers(tasks, resources)
    root.mkdir(parents=True, exist_ok=True)
    needed, free = disk_bytes(tasks), shutil.disk_usage(root).free
    where = f"{workers} at a time" if kind == "machine" else "one submitit job each"
    print(
        f"{_plural(len(tasks), 'group')}, {where}. Disk: up to about {_size(needed)}, of {_size(free)} free."
    )
    if needed > free:
        print("Compression may make that fit. checkpoint.keep_replay=false drops finished jobs' replays.")
    sys.stdout.flush()
    for job in counted(jobs, "Preparing", total=len(jobs), unit="jobs"):
        if not job.folder.in_use():  # Its worker waits a little, then leaves it to the other process.
            forking.prepare(job, patience=2)
    order = Order(
        command=command,
        composer=study.composer.arguments,
        overrides=list(study.first_choices()),
        import_path=sys.path,
        kind=kind,
        tasks=len(tasks),
        workers=workers,
        spare_cores=kind == "slurm" or 2 * workers <= resources.cores,
        gpus=resources.gpus if kind != "slurm" else 0,
    )
    contents = [{e.job.folder.path.name: e.job.config.plain() for f in task for e in f} for task in tasks]
    return Launch.create(root, order, contents)


def _watch(launch: Launch, jobs: Sequence[Placed]) -> int | None:
    """Run the launcher to its end, showing progress. Returns the signal that stopped it, if any."""
    kind, signals = launch.order().kind, StopSignals()
    command = [sys.executable, "-P", "-m", "tandemrl.sweep.launcher", str(launch.path)]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=kind != "machine")
    if kind == "slurm":
        print(f"Slurm's logs are in {launch.path / '.submitit'}. Ctrl-C leaves the jobs running.", flush=True)
    statuses = {job.folder: job.folder.status() for job in jobs}
    total, done = sum(job.config.trainer.total_steps for job in jobs), sum(s.step for s in statuses.values())
    with closing(Meter("", total=total, done=done, unit="steps", delay=5)) as meter:
        while process.poll() is None:
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.5 + len(jobs) / 500)
            if signals.received and kind == "slurm":
                process.kill()
            elif signals.received:
                launch.stop()
            statuses |= {folder: folder.status() for folder, s in statuses.items() if s.state != "finished"}
            states = Counter(status.state for status in statuses.values())
            note = ", ".join(f"{count} {state}" for state, count in sorted(states.items()))
            meter.show(sum(status.step for status in statuses.values()), note)
    if kind == "machine":
        shutil.rmtree(launch.path)
        with suppress(OSError):
            launch.path.parent.rmdir()
    return signals.received


def _plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def _size(count: int) -> str:
    return tqdm.format_sizeof(count, "B")
