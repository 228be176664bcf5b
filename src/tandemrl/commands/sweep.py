"""`tandemrl -m [overrides]`: check every job, launch the unfinished ones, watch them, and report."""

import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from threading import Thread

from tqdm import tqdm

from tandemrl.commands.invocation import continue_command, report_command, tensorboard_command
from tandemrl.config.study import Study
from tandemrl.errors import BusyError, CheckpointError, ConfigError
from tandemrl.runs import forking
from tandemrl.runs.folder import RunFolder
from tandemrl.runs.placement import Placed
from tandemrl.runs.signals import StopSignals
from tandemrl.runs.table import current_status, expect_steps, table
from tandemrl.sweep.launch import Launch, Order, Report, queued_jobs
from tandemrl.sweep.supervisor import start_on_this_machine
from tandemrl.utils.held import LostFolderError
from tandemrl.utils.progress import Meter, counted

_KINDS = {"SlurmLauncher": "slurm", "LocalLauncher": "local"}
_MOST_DESCRIPTIONS = 3


def sweep(study: Study, jobs: Sequence[Placed], root: Path, arguments: Sequence[str]) -> int:
    queued = queued_jobs(root)
    unfinished = [job for job in jobs if not job.finished]
    wanted = [job for job in unfinished if job.folder.path.resolve() not in queued]
    refusals = _refusals(wanted)
    to_run = [job for job in wanted if job not in refusals]
    counts = {
        "finished": len(jobs) - len(unfinished),
        "queued": len(unfinished) - len(wanted),
        "refused": len(refusals),
    }
    skipped = "".join(f", {count:,} {state}" for state, count in counts.items() if count)
    print(f"{_plural(len(jobs), 'job')} in {root}: {len(to_run):,} to run{skipped}.", flush=True)
    launch = _launch(study, to_run, root, continue_command(arguments, root)) if to_run else None
    for job in set(jobs) - set(unfinished):
        with suppress(BusyError):
            job.revisit()
    signal = None
    if launch:
        signal = _watch(launch, to_run)
        root, reports = launch.root, launch.reports()
        for job in jobs:
            report = reports.get(name := job.folder.path.name, Report())
            job.folder = RunFolder(report.path or root / name)
            if report.refusal:
                refusals[job] = report.refusal
            elif report.path:
                print(f"{name} was moved to {report.path}, and went on there.")
        if launch.order().kind == "machine":
            launch.delete()
    unattended = _summarise(jobs, root, refusals, continue_command(arguments, root))
    return 128 + signal if signal else int(unattended)


def _refusals(jobs: Sequence[Placed]) -> dict[Placed, str]:
    """The jobs whose checkpoints cannot be used. Their folders stay as they are, and the other jobs run."""
    refusals = {}
    for job in counted(jobs, "Verifying", total=len(jobs), unit="jobs"):
        try:
            if not job.folder.in_use():
                job.checkpoint()
        except CheckpointError as error:
            refusals[job] = str(error)
    return refusals


def _summarise(jobs: Sequence[Placed], root: Path, refusals: dict[Placed, str], command: str) -> bool:
    """Returns whether a job is left that is neither finished nor queued."""
    queued = queued_jobs(root)
    statuses = [(job.folder, current_status(job.folder, queued)) for job in jobs]
    for job, (_, status) in zip(jobs, statuses, strict=True):
        expect_steps(status, job.config.trainer.total_steps)
        if job in refusals:
            status.state, status.note = "failed", refusals[job]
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
    return bool(unattended)


def _launch(study: Study, jobs: Sequence[Placed], root: Path, command: str) -> Launch:
    # These load torch, which takes seconds.
    from tandemrl.sweep.grouping import Entry, count_workers, disk_bytes, make_tasks
    from tandemrl.sweep.resources import Resources, check

    launcher = study.composer.compose(study.first_choices()).hydra.launcher
    kind = _KINDS.get(str(launcher.get("_target_")).rpartition(".")[2], "machine")
    if kind == "slurm" and not shutil.which("sbatch"):
        raise ConfigError("hydra/launcher asks for Slurm, but sbatch is not here. Submit from a login node.")
    resources = Resources.slurm(launcher) if kind == "slurm" else Resources.local()
    if (asked := launcher.get("n_jobs", 1 if kind == "machine" else -1)) > 0:
        resources = resources._replace(cores=asked * max(job.config.trainer.threads or 1 for job in jobs))
    needs = check([job.config for job in jobs], resources)
    tasks = make_tasks([Entry(*entry) for entry in zip(jobs, needs, strict=True)], resources)
    workers = count_workers(tasks, resources)
    _describe([need.description for need in needs])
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
            prepare(job)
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


def prepare(job: Placed) -> None:
    """Give a new job its folder, so that it is listed while it waits. A begun one's stays as it is."""
    with job.folder.lock(until=time.monotonic() + 2):
        job.check()
        if forking.needs_trunk(job):
            forking.take_trunk(job)
        elif not job.has_work:
            job.register()


def _describe(descriptions: Sequence[tuple[str, ...]]) -> None:
    """What the jobs will do. Those that differ from the first get only the lines in which they do."""
    (first, _), *others = Counter(descriptions).items()
    print("\n".join(first))
    for lines, count in others[: _MOST_DESCRIPTIONS - 1]:
        print(f"In {_plural(count, 'job')} instead: {' '.join(line for line in lines if line not in first)}")
    if rest := sum(count for _, count in others[_MOST_DESCRIPTIONS - 1 :]):
        print(f"Yet other settings: {_plural(rest, 'job')}.")


def _watch(launch: Launch, jobs: Sequence[Placed]) -> int | None:
    """Run the launch to its end, showing progress. Returns the signal that stopped it, if any."""
    statuses = {job.folder.path.name: job.folder.status() for job in jobs}
    before, signals = dict(statuses), StopSignals()
    is_running, stop = _start(launch)
    total, done = sum(job.config.trainer.total_steps for job in jobs), sum(s.step for s in statuses.values())
    with closing(Meter("", total=total, done=done, unit="steps", delay=5)) as meter:
        while is_running(0.5 + len(jobs) / 500):
            with suppress(LostFolderError):  # The workers stop by themselves.
                if signals.received:
                    stop()
                for name, status in statuses.items():
                    if status == before[name] or not status.complete:
                        statuses[name] = RunFolder(launch.root / name).status()
            states = Counter("pending" if s == before[name] else s.state for name, s in statuses.items())
            note = ", ".join(f"{count} {state}" for state, count in sorted(states.items()))
            meter.show(sum(status.step for status in statuses.values()), note)
    return signals.received


def _start(launch: Launch) -> tuple[Callable[[float], bool], Callable[[], None]]:
    """A function that waits some seconds and says whether the launch still runs, and one for Ctrl-C."""
    kind = launch.order().kind
    if kind == "machine":
        return partial(_any_alive, start_on_this_machine(launch)), launch.stop
    command = [sys.executable, "-P", "-m", "tandemrl.sweep.launcher", str(launch.path)]
    process = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)
    if kind == "slurm":
        print(f"Slurm's logs are in {launch.path / '.submitit'}. Ctrl-C leaves the jobs running.", flush=True)
    waiter = Thread(target=process.wait, daemon=True)
    waiter.start()
    return partial(_any_alive, [waiter]), process.kill if kind == "slurm" else launch.stop


def _any_alive(threads: Sequence[Thread], seconds: float) -> bool:
    if living := [thread for thread in threads if thread.is_alive()]:
        living[0].join(seconds)
    return bool(living)


def _plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def _size(count: int) -> str:
    return tqdm.format_sizeof(count, "B")
