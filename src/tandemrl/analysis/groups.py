"""Runs sorted into suites, and into groups that differ in nothing but the seed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from tandemrl.analysis.labels import Labels
from tandemrl.analysis.runs import Run, read_runs
from tandemrl.errors import ConfigError
from tandemrl.sorting import group_by, natural

# While no seed of a group has finished, those this far along, against the furthest, are cut to one length.
_CLOSE = 0.9


@dataclass(eq=False)
class Group:
    """`runs` count, up to iteration `length`; `left_out` do not. `baseline` shares their active agents."""

    task: str
    variant: str
    active: str
    passive: str
    example: Run
    runs: list[Run]
    left_out: list[Run]
    length: int
    baseline: "Group | None" = field(default=None, repr=False)

    @property
    def steps(self) -> np.ndarray:
        return np.arange(self.length + 1) * self.example.config.trainer.train_steps

    @property
    def seeds(self) -> list[int]:
        return [run.config.seed for run in self.runs]

    def curves(self, agent: str, metric: str) -> np.ndarray:
        """[seeds, iterations]."""
        rows = [run.curves[agent, metric][: self.length + 1] for run in self.runs]
        return np.array(rows).reshape(len(rows), self.length + 1)

    def final(self, agent: str, metric: str) -> np.ndarray:
        """For each seed, the mean over the last tenth of the iterations; at most, over those after a fork."""
        first = self.length + 1 - max(1, -(-self.length // 10))
        fork = self.example.config.schedule.fork_iteration or 0
        return self.curves(agent, metric)[:, max(first, fork + 1 if fork < self.length else 0) :].mean(1)


class Suite:
    def __init__(self, name: str, runs: Sequence[Run]) -> None:
        self.name, self.labels = name, Labels(runs)
        ordered = sorted(runs, key=lambda r: (natural(r.task), self.labels.order(r), r.config.seed))
        self.groups = [self._group(same) for same in group_by(ordered, lambda r: (r.task, repr(_exact(r))))]
        # Those with something to draw.
        self.shown = [group for group in self.groups if group.runs]
        self.tasks = list(dict.fromkeys(group.task for group in self.shown))
        for kin in group_by(self.groups, lambda group: group.active):
            plainest = min(kin, key=lambda group: self.labels.departures(group.example)).variant
            baselines = {group.task: group for group in kin if group.variant == plainest}
            for group in kin if len({each.variant for each in kin}) > 1 else ():
                group.baseline = baselines.get(group.task)

    def _group(self, runs: list[Run]) -> Group:
        sound = [run for run in runs if not run.failure and run.length >= 0]
        longest = max((run.length for run in sound), default=0)
        ended = any(run.state == "finished" and run.length == longest for run in sound)
        kept = [run for run in sound if run.length >= longest * (1 if ended else _CLOSE)]
        labels, first, length = self.labels, runs[0], min((run.length for run in kept), default=0)
        names = first.task, labels.variant(first), labels.active(first), labels.passive(first)
        return Group(*names, first, kept, [run for run in runs if run not in kept], length)

    def notes(self) -> Iterator[str]:
        for group in self.groups:
            yield from _notes_on_runs(group)
        yield from self._missing()
        for same in group_by(self.shown, lambda group: group.task):
            if len(lengths := sorted({group.length for group in same})) > 1:
                yield f"{same[0].task}: its variants end at different iterations, {lengths}."
        for same in group_by(self.shown, lambda group: group.variant):
            if len(ends := sorted({int(group.steps[-1]) for group in same})) > 1:
                yield f"{self.name}, {same[0].variant}: its tasks end at different steps, {ends}."

    def _missing(self) -> Iterator[str]:
        present = {id(g): {run.config.seed for run in (*g.runs, *g.left_out)} for g in self.groups}
        seeds = set().union(*present.values())
        for group in self.groups:
            if lacking := sorted(seeds - present[id(group)]):
                yield f"{group.task}, {group.variant}: missing {_some('seed', lacking)}."
        variants = dict.fromkeys(group.variant for group in self.groups)
        for same in group_by(self.groups, lambda group: group.task):
            own = {group.variant for group in same}
            if absent := [variant for variant in variants if variant not in own]:
                yield f"{same[0].task}: missing {_some('variant', absent)}."


@dataclass
class Findings:
    """`notes` name every run that is missing, left out, cut or unfinished."""

    suites: list[Suite]
    notes: list[str]

    @classmethod
    def read(cls, root: Path) -> "Findings":
        runs, notes = read_runs(root)
        if not runs:
            raise ConfigError("\n".join([f"{root} holds no results that can be read.", *notes[:20]]))
        suites = [Suite(same[0].suite, same) for same in group_by(runs, lambda run: run.suite)]
        return cls(suites, notes + [note for suite in suites for note in suite.notes()])

    @property
    def groups(self) -> list[Group]:
        return [group for suite in self.suites for group in suite.groups]


def _exact(run: Run) -> list[tuple[str, object]]:
    return sorted(run.settings.items())


def _notes_on_runs(group: Group) -> Iterator[str]:
    for run in group.left_out:
        short = f"it has {max(0, run.length)} of its group's {group.length} iterations ({run.state})."
        yield f"{run.name} is left out: {run.failure or short}"
    for run in group.runs:
        if run.state != "finished":
            planned = run.config.trainer.iterations
            yield f"{run.name} is {run.state}, and counts up to iteration {group.length} of {planned}."
    if group.runs and np.isnan(group.final("passive", "eval_return")).any():
        yield f"{group.task}, {group.variant}: the passive agent has no evaluation at the end."


def _some(noun: str, values: Sequence[object], most: int = 12) -> str:
    more = f" and {len(values) - most} more" if len(values) > most else ""
    return f"{noun}{'s' * (len(values) > 1)} {', '.join(map(str, values[:most]))}{more}"
