"""Keeps the folders of the jobs in training up to date: results, status and checkpoints."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import torch

from tandemrl.callbacks import Callback, CSVLogger, TensorBoardLogger
from tandemrl.callbacks.base import Logger
from tandemrl.runs import provenance
from tandemrl.runs.placement import Placed
from tandemrl.runs.saver import Saver
from tandemrl.tandem.pair import ActivePassivePair
from tandemrl.tandem.record import Row

if TYPE_CHECKING:
    from tandemrl.trainer import Trainer

_STATUS_SECONDS = 2


class RecordedPair(NamedTuple):
    """A pair, and the jobs that it trains, each with its passive learner's name in the pair."""

    pair: ActivePassivePair
    saver: Saver
    jobs: Sequence[tuple[Placed, str | None]]


class Recorder(Callback):
    def __init__(
        self, groups: Sequence[RecordedPair], *, command: str, should_stop: Callable[[], bool]
    ) -> None:
        self._groups = {group.pair: group for group in groups}
        self._command, self._should_stop = command, should_stop
        self._period = groups[0].jobs[0][0].config.checkpoint.every_seconds or math.inf
        self._next_save, self._next_status = time.monotonic() + self._period, 0.0
        self._loggers: dict[int, list[Logger]] = {}

    def on_fit_start(self, trainer: Trainer, pair: ActivePassivePair) -> None:
        device, settings = trainer.device, trainer.settings
        plan = {"device": device.type, "threads": trainer.threads}
        hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"
        for job, name in self._groups[pair].jobs:
            path = job.folder.path
            provenance.record(
                job.folder,
                job.config,
                step=pair.step,
                command=self._command,
                plan=plan | {"precision": settings.precision},
                route=trainer.route,
                device=hardware,
            )
            loggers = self._loggers[id(job)] = [CSVLogger(path)]
            if job.config.logging.tensorboard:
                shown = job.config.settings(without=("output_dir", "checkpoint", "logging", "sweep"))
                loggers.append(TensorBoardLogger(path, shown))
            for logger in loggers:  # Rows from after the checkpoint are about to be made again.
                logger.replace(rows_of(name, pair.results))
            (path / "error.log").unlink(missing_ok=True)
        self._write_status(pair)

    def on_results(self, trainer: Trainer, pair: ActivePassivePair, rows: list[Row]) -> None:
        for job, name in self._groups[pair].jobs:
            for logger in self._loggers[id(job)]:
                logger.append(rows_of(name, rows))

    def on_progress(self, trainer: Trainer, pair: ActivePassivePair) -> None:
        if pair is not next(iter(self._groups)):
            return
        if self._should_stop():
            trainer.stop()
        elif time.monotonic() >= self._next_save:
            trainer.settle()
            for each in self._groups:
                self._save(each)
            self._next_save = time.monotonic() + self._period
        elif time.monotonic() >= self._next_status:
            for each in self._groups:
                self._write_status(each)

    def on_fit_end(self, trainer: Trainer, pair: ActivePassivePair) -> None:
        self._save(pair)
        learners = pair.learners.values()
        for job, name in self._groups[pair].jobs:
            if all(learner.record.has(job.config.trainer.iterations) for learner in learners):
                CSVLogger(job.folder.path).replace(rows_of(name, pair.results))  # Unlike appends, durable.
                job.folder.set_status(state="finished", finished_step=pair.step)

    def _save(self, pair: ActivePassivePair) -> None:
        self._groups[pair].saver.save()
        self._write_status(pair, saved=True)

    def _write_status(self, pair: ActivePassivePair, **more: bool) -> None:
        latest = [
            row | {"agent": name} for name, each in pair.learners.items() for row in each.record.rows[-1:]
        ]
        for job, name in self._groups[pair].jobs:
            returns = {
                row["agent"]: row["eval_return"] for row in rows_of(name, latest) if "eval_return" in row
            }
            job.folder.set_status(
                state="running", step=pair.step, finished_step=None, returns=returns, **more
            )
        self._next_status = time.monotonic() + _STATUS_SECONDS


def rows_of(passive: str | None, rows: list[Row]) -> list[Row]:
    """What one job sees of a pair's rows."""
    names = {"active": "active", passive: "passive"}
    return [row | {"agent": names[row["agent"]]} for row in rows if row["agent"] in names]
