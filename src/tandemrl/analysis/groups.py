"""Runs sorted into suites, and into groups that differ in nothing but the seed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median_high

import numpy as np

from tandemrl.analysis.labels import Labels
from tandemrl.analysis.results import AGENTS
from tandemrl.analysis.runs import Run, read_runs
from tandemrl.analysis.statistics import relative_performance
from tandemrl.errors import ConfigError
from tandemrl.utils.grouping import group_by, natural

# Unfinished seeds, and tasks, count together if they are this far along, against the furthest.
_CLOSE = 0.9


@dataclass(eq=False)
class Group:
    """`runs` count, up to iteration `length`; `left_out` do not.

    `baseline` shares their active agents. So does `plain`, the passive DQN that it may be a remedy for.
    """

    task: str
    variant: str
    active: str
    passive: str
    example: Run
    runs: list[Run]
    left_out: list[Run]
    length: int
    baseline: "Group | None" = field(default=None, repr=False)
    plain: "Group | None" = field(default=None, repr=False)

    @property
    def steps(self) -> np.ndarray:
        return np.arange(self.length + 1) * self.example.config.trainer.train_steps

    @property
    def seeds(self) -> list[int]:
        return [run.config.seed for run in self.runs]

    @property
    def progress(self) -> float:
        """The share of the planned iterations that count."""
        return min(1, self.length / min(run.config.trainer.iterations for run in self.runs))

    @property
    def last_tenth(self) -> int:
        """Its first iteration."""
        return self.length + 1 - max(1, -(-self.length // 10))

    @property
    def final_from(self) -> int:
        """The same, unless a fork comes later."""
        fork = self.example.config.schedule.fork_iteration or 0
        return max(self.last_tenth, min(fork + 1, self.length) if fork <= self.length else 0)

    def curves(self, agent: str, metric: str) -> np.ndarray:
        """[seeds, iterations]. The passive agent also has the metric `relative`."""
        if metric == "relative":
            active, passive = (self.curves(each, "eval_return") for each in AGENTS)
            return relative_performance(active=active, passive=passive)
        absent = np.full(self.length + 1, np.nan)
        rows = [run.curves.get((agent, metric), absent)[: self.length + 1] for run in self.runs]
        return np.array(rows).reshape(len(rows), self.length + 1)

    def final(self, agent: str, metric: str, *, not_before: int = 0) -> np.ndarray:
        """For each seed, the mean over the last iterations."""
        return self.curves(agent, metric)[:, max(self.final_from, not_before) :].mean(1)

    def paired(self, agent: str, metric: str, other: "Group | None") -> tuple[np.ndarray, np.ndarray]:
        """Its own final values and the other's, over the same iterations, for each seed that both have."""
        if other is None or other.length != self.length:
            return np.empty(0), np.empty(0)
        first = max(self.final_from, other.final_from)
        own, theirs = (each.final(agent, metric, not_before=first) for each in (self, other))
        return own[np.isin(self.seeds, other.seeds)], theirs[np.isin(other.seeds, self.seeds)]


def comparable(groups: Sequence[Group]) -> list[Group]:
    """Of one variant's tasks, those that are about as far along as the furthest."""
    furthest = max((group.progress for group in groups if group.runs), default=0)
    return [group for group in groups if group.runs and group.progress >= _CLOSE * furthest]


class Suite:
    def __init__(self, name: str, runs: Sequence[Run]) -> None:
        self.name, self.labels = name, Labels(runs)
        ordered = sorted(runs, key=lambda r: (natural(r.task), self.labels.order(r), r.config.seed))
        self.groups = [self._group(same) for same in group_by(ordered, lambda r: (r.task, repr(_exact(r))))]
        # Those with something to draw.
        self.shown = [group for group in self.groups if group.runs]
        self.tasks = list(dict.fromkeys(group.task for group in self.shown))
        for kin in group_by(self.groups, lambda group: (group.task, group.active)):
            plainest = min(kin, key=lambda group: self.labels.departures(group.example))
            for group in kin if len(kin) > 1 else ():
                group.baseline = plainest
            for same in group_by(kin, lambda group: group.example.config.schedule.plain()):
                self._find_plain(same)

    def _find_plain(self, kin: Sequence[Group]) -> None:
        """Another algorithm is measured against DQN with the same passive settings. Failing that, and for
        DQN with other settings, it is the plain tandem.
        """
        rules = {group: group.example.config.passive for group in kin}
        rest = {group: rule.model_dump_json(include=set(rule.common)) for group, rule in rules.items()}
        dqns = {
            rest[g]: g
            for g, rule in rules.items()
            if (rule.name, rule.targets, rule.is_users) == ("dqn", "own", False)
        }
        usual = next((g for g in dqns.values() if not self.labels.departures(g.example, "passive.")), None)
        for group in (group for group in kin if group is not usual):
            group.plain = usual if dqns.get(rest[group]) in (group, None) else dqns[rest[group]]

    def _group(self, runs: list[Run]) -> Group:
        sound = [run for run in runs if not run.failure and run.length >= 0]
        finished = [run.length for run in sound if run.state == "finished"]
        needed = median_high(finished) if finished else _CLOSE * max((r.length for r in sound), default=0)
        kept = [run for run in sound if run.length >= needed]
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
            pooled = comparable(same)
            if behind := [group.task for group in same if group not in pooled]:
                yield f"{self.name}, {same[0].variant}: {_some('task', behind)} not pooled, being too short."

    def _missing(self) -> Iterator[str]:
        present = {g: {run.config.seed for run in (*g.runs, *g.left_out)} for g in self.groups}
        seeds = set().union(*present.values())
        for group in self.groups:
            if lacking := sorted(seeds - present[group]):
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
    def runs(self) -> list[tuple[Group, Run]]:
        """Those that are left out too."""
        groups = (group for suite in self.suites for group in suite.groups)
        return [(group, run) for group in groups for run in (*group.runs, *group.left_out)]


def _exact(run: Run) -> list[tuple[str, object]]:
    return sorted(run.settings.items())


def _notes_on_runs(group: Group) -> Iterator[str]:
    for run in group.left_out:
        short = f"it has {max(0, run.length)} of its group's {group.length} iterations ({run.state})."
        yield f"{run.name} is left out: {run.failure or short}"
    for run in group.runs:
        if run.state != "finished" or run.length > group.length:
            planned = run.config.trainer.iterations
            yield f"{run.name} is {run.state}, and counts up to iteration {group.length} of {planned}."
    if group.runs and group.final_from > group.last_tenth:
        yield f"{group.task}, {group.variant}: its end is from iteration {group.final_from}, after the fork."
    if group.runs and np.isnan(group.final("passive", "eval_return")).any():
        yield f"{group.task}, {group.variant}: the passive agent has no evaluation at the end."


def _some(noun: str, values: Sequence[object], most: int = 12) -> str:
    more = f" and {len(values) - most} more" if len(values) > most else ""
    return f"{noun}{'s' * (len(values) > 1)} {', '.join(map(str, values[:most]))}{more}"
