"""The callbacks that a configuration names, for jobs that share a trainer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tandemrl.callbacks import Callback, Probe
from tandemrl.config import build
from tandemrl.runs.placement import Placed
from tandemrl.runs.recorder import RecordedPair, rows_of
from tandemrl.tandem.pair import ActivePassivePair
from tandemrl.tandem.record import Row

if TYPE_CHECKING:
    from tandemrl.trainer import Trainer


def for_jobs(groups: Sequence[RecordedPair]) -> list[Callback]:
    """Probes serve all learners. Of any other callback, each job gets its own."""
    callbacks: list[Callback] = []
    for group in groups:
        for job, name in group.jobs:
            for callback in build.callbacks(job.config):
                if not isinstance(callback, Probe):
                    group.observers.append((callback, job))
                    callbacks.append(_OfOneJob(callback, group, job, name))
                elif job is groups[0].jobs[0][0]:
                    callbacks.append(callback)
    return callbacks


class _JobsPair:
    """The pair as it would be had the job run alone."""

    def __init__(self, pair: ActivePassivePair, passive: str | None) -> None:
        self._pair, self._names = pair, {"active": "active", passive: "passive"}
        self.passive = {"passive": pair.passive[passive]} if passive else {}

    def __getattr__(self, name: str) -> object:
        value = getattr(self._pair, name)
        if name == "learners":
            return {self._names[key]: learner for key, learner in value.items() if key in self._names}
        return rows_of(list(self._names)[1], value) if name == "results" else value


class _OfOneJob(Callback):
    def __init__(self, callback: Callback, group: RecordedPair, job: Placed, passive: str | None) -> None:
        self._callback, self._group, self._passive = callback, group, passive
        self._shown = _JobsPair(group.pair, passive)
        self._fork = job.config.schedule.fork_iteration or 0

    def _call(self, hook: str, trainer: Trainer, pair: ActivePassivePair, *more: list[Row]) -> None:
        if pair is self._group.pair:
            getattr(self._callback, hook)(trainer, self._shown, *more)

    def on_fit_start(self, trainer: Trainer, pair: ActivePassivePair) -> None:
        self._call("on_fit_start", trainer, pair)

    def on_progress(self, trainer: Trainer, pair: ActivePassivePair) -> None:
        self._call("on_progress", trainer, pair)

    def on_results(self, trainer: Trainer, pair: ActivePassivePair, rows: list[Row]) -> None:
        """A shared trunk ends with the active row of a fork's iteration, which waits for the passive one."""
        if pair is self._group.pair and rows_of(self._passive, rows):
            latest = self._group.latest_rows(self._passive)
            if len(latest) == 2 or latest[0]["iteration"] < self._fork:
                self._call("on_results", trainer, pair, latest)

    def on_fit_end(self, trainer: Trainer, pair: ActivePassivePair) -> None:
        self._call("on_fit_end", trainer, pair)

    def close(self) -> None:
        self._callback.close()
