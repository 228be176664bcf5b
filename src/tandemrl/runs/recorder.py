"""Keeps the folders of the jobs in training up to date: results, status and checkpoints."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch

from tandemrl.callbacks import Callback, CSVLogger, TensorBoardLogger
from tandemrl.callbacks.base import Logger
from tandemrl.config import build
from tandemrl.runs import provenance
from tandemrl.runs.placement import Placed
from tandemrl.runs.saver import Saver, Share
from tandemrl.tandem.pair import ActivePassivePair
from tandemrl.tandem.record import FAULTS, Row
from tandemrl.tandem.schedule import Schedule

if TYPE_CHECKING:
    from tandemrl.trainer import Trainer

_STATUS_SECONDS = 2
# A recorded replay is written out whenever it is about to wrap around.
_SHORTEST_RECORDED_CHUNK = 10_000

# Jobs, each with its passive learner's name in a pair. None: the pair lacks it, since it forks later.
NamedJobs = Sequence[tuple[Placed, str | None]]


def build_pair(jobs: NamedJobs, schedule: Schedule) -> ActivePassivePair:
    """The pair that trains these jobs, which have the same active agent."""
    config = jobs[0][0].config
    pair = build.pair(config, {name: job.config for job, name in jobs if name}, schedule)
    pair.window = max(job.config.window for job, _ in jobs)
    if config.replay.record:
        pair.window = max(pair.window, _SHORTEST_RECORDED_CHUNK)
    return pair


class RecordedPair:
    """A pair and the jobs that it trains, whose folders are locked.

    Attributes:
        observers: The user's callbacks, each with the job whose folder is its `run_folder`.
    """

    def __init__(self, pair: ActivePassivePair, jobs: NamedJobs) -> None:
        self.pair, self.jobs = pair, jobs
        shares = [Share(job.store(), name, job.config.window) for job, name in jobs]
        self.saver = Saver(pair, shares, records=jobs[0][0].config.replay.record)
        self.observers: list[tuple[Callback, Placed]] = []

    def follow_folders(self) -> None:
        """Raise if a folder is gone, and tell observers where theirs lies now."""
        for job, _ in self.jobs:
            job.folder.check_present()
        for callback, job in self.observers:
            vars(callback)["run_folder"] = job.folder.path

    def latest_rows(self, passive: str | None) -> list[Row]:
        """The newest row of each of a job's learners."""
        learners = self.pair.learners.items()
        return rows_of(
            passive, [row | {"agent": name} for name, each in learners for row in each.record.rows[-1:]]
        )

    def has_ended(self, job: Placed) -> bool:
        return all(each.record.has(job.config.trainer.iterations) for each in self.pair.learners.values())


class Recorder(Callback):
    """The first callback. Until its `on_fit_start`, nothing is written to a folder that has a checkpoint."""

    def __init__(
        self, groups: Sequence[RecordedPair], *, command: str, should_stop: Callable[[], bool]
    ) -> None:
        self._groups = {group.pair: group for group in groups}
        self._command, self._should_stop = command, should_stop
        self._period = groups[0].jobs[0][0].config.checkpoint.every_seconds or math.inf
        self._next_save, self._next_status = time.monotonic() + self._period, 0.0
        self._loggers: dict[Placed, list[Logger]] = {}

    def on_fit_start(self, trainer: Trainer, pair: ActivePassivePair) -> None:
        group, device = self._groups[pair], trainer.device
        plan = {"device": device.type, "threads": trainer.threads, "precision": trainer.settings.precision}
        hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"
        for job, name in group.jobs:
            job.register()
            job.started, files = True, job.folder.files
            if not group.has_ended(job):  # Writing lost files again adds no result.
                provenance.record(
                    job.folder,
                    job.config,
                    step=pair.step,
                    command=self._command,
                    plan=plan,
                    route=trainer.route | {"learners": _by_role(name, trainer.route["learners"])},
                    device=hardware,
                )
            loggers = self._loggers[job] = [CSVLogger(files)]
            if job.config.logging.tensorboard:
                shown = job.config.settings(without=("output_dir", "checkpoint", "logging", "sweep"))
                loggers.append(TensorBoardLogger(files, shown))
            for logger in loggers:  # Rows from after the checkpoint are about to be made again.
                logger.replace(rows_of(name, pair.results))
            (files / "error.log").unlink(missing_ok=True)
        self._write_status(group)

    def on_results(self, trainer: Trainer, pair: ActivePassivePair, rows: list[Row]) -> None:
        self._groups[pair].follow_folders()
        for job, name in self._groups[pair].jobs:
            for logger in self._loggers[job]:
                logger.append(rows_of(name, rows))
        if any(column in row for row in rows for column in FAULTS):  # An error may end the run soon.
            self._write_status(self._groups[pair])

    def on_progress(self, trainer: Trainer, pair: ActivePassivePair) -> None:
        if self._groups[pair].observers:  # Otherwise, each status is often enough.
            self._groups[pair].follow_folders()
        if pair is not next(iter(self._groups)):
            return
        if self._should_stop():
            trainer.stop()
        elif time.monotonic() >= self._next_save:
            trainer.settle()
            for group in self._groups.values():
                self._save(group)
            self._next_save = time.monotonic() + self._period
        elif time.monotonic() >= self._next_status:
            for group in self._groups.values():
                self._write_status(group)

    def on_fit_end(self, trainer: Trainer, pair: ActivePassivePair) -> None:
        group = self._groups[pair]
        self._save(group)
        for job, name in group.jobs:
            if group.has_ended(job):
                CSVLogger(job.folder.files).replace(rows_of(name, pair.results))  # Unlike appends, durable.
                job.mark_complete()

    def _save(self, group: RecordedPair) -> None:
        group.follow_folders()
        group.saver.save()
        self._write_status(group, saved=True)

    def _write_status(self, group: RecordedPair, **more: bool) -> None:
        group.follow_folders()
        for job, name in group.jobs:
            rows = group.latest_rows(name)
            job.folder.set_status(
                state="running",
                step=group.pair.step,
                finished_step=None,
                returns=_by_agent(rows, "eval_return"),
                exploded=_by_agent(rows, "exploded_step"),
                diverged=_by_agent(rows, "diverged_step"),
                **more,
            )
        self._next_status = time.monotonic() + _STATUS_SECONDS


def rows_of(passive: str | None, rows: list[Row]) -> list[Row]:
    """What one job sees of a pair's rows."""
    names = {"active": "active", passive: "passive"}
    return [row | {"agent": names[row["agent"]]} for row in rows if row["agent"] in names]


def _by_role(passive: str | None, values: dict[str, Any]) -> dict[str, Any]:
    """What one job sees of values by the names of a pair's learners."""
    return {role: values[name] for name, role in (("active", "active"), (passive, "passive")) if name}


def _by_agent(rows: list[Row], column: str) -> dict[str, Any]:
    return {row["agent"]: row[column] for row in rows if column in row}
