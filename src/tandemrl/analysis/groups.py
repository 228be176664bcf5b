"""Runs sorted into suites, and into groups that differ in nothing but the seed."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median_high

import numpy as np

from tandemrl.analysis import learning
from tandemrl.analysis.divergence import completed, lowest_scores
from tandemrl.analysis.labels import Labels
from tandemrl.analysis.results import AGENTS
from tandemrl.analysis.runs import Run
from tandemrl.analysis.statistics import mean_of_known, relative_performance
from tandemrl.utils.grouping import group_by, natural

FAULTS = ("diverged", "exploded")
# Groups with fewer seeds than this have each one shown.
FEW_SEEDS = 10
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
    lowest_return: float
    baseline: "Group | None" = field(default=None, repr=False)
    plain: "Group | None" = field(default=None, repr=False)

    @property
    def name(self) -> str:
        return f"{self.task}, {self.variant}"

    @property
    def active_name(self) -> str:
        """The name of all the variants that share its active agents."""
        return f"{self.task} {self.active}".strip()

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
            return self.relative if agent == "passive" else np.full_like(self.relative, np.nan)
        absent = np.full(self.length + 1, np.nan)
        rows = [run.curves.get((agent, metric), absent)[: self.length + 1] for run in self.runs]
        return np.array(rows).reshape(len(rows), self.length + 1)

    def final(self, agent: str, metric: str, *, not_before: int = 0) -> np.ndarray:
        """For each seed, the mean over the last iterations."""
        last = self.curves(agent, metric)[:, max(self.final_from, not_before) :]
        return mean_of_known(last, 1) if metric == "relative" else last.mean(1)

    def paired(self, agent: str, metric: str, other: "Group | None") -> tuple[np.ndarray, np.ndarray]:
        """Its own final values and the other's, over the same iterations, on their `shared_seeds`."""
        if other is None or other.length != self.length:
            return np.empty(0), np.empty(0)
        first = max(self.final_from, other.final_from)
        own, theirs = (each.final(agent, metric, not_before=first) for each in (self, other))
        seeds = shared_seeds([other, self])
        return own[np.isin(self.seeds, seeds)], theirs[np.isin(other.seeds, seeds)]

    def seeds_apart(self, other: "Group") -> list[int]:
        """The seeds on which the two have had different active agents, although their settings give one."""
        theirs = dict(zip(other.seeds, other.runs, strict=True))
        own = zip(self.seeds, self.runs, strict=True)
        return [seed for seed, run in own if seed in theirs and not run.has_active_agent_of(theirs[seed])]

    def faults(self, run: Run, fault: str) -> dict[str, int]:
        """By agent, the step at which it diverged or exploded, if that is within the group's length."""
        steps = run.diverged if fault == "diverged" else run.exploded
        last = self.length * run.config.trainer.train_steps
        return {agent: step for agent, step in steps.items() if step <= last}

    def floored(self, agent: str) -> np.ndarray:
        """[seeds, iterations]: where the agent has the task's lowest return, because a learner diverged."""
        first = np.array([run.floored_from.get(agent, np.inf) for run in self.runs])
        return np.arange(self.length + 1) >= first[:, None]

    def _measured(self, agent: str) -> np.ndarray:
        return np.where(self.floored(agent), np.nan, self.curves(agent, "eval_return"))

    @cached_property
    def levels(self) -> learning.Levels:
        return learning.levels(self._measured("active"), best=self.example.return_bounds[1])

    @cached_property
    def learnt(self) -> np.ndarray:
        """For each seed, whether its active agent ends above the level that counts as learnt."""
        return self.final("active", "eval_return") > self.levels.learnt

    @cached_property
    def not_learnt(self) -> np.ndarray:
        """Not the opposite of `learnt`: a seed without a final active return is neither."""
        return self.final("active", "eval_return") <= self.levels.learnt

    @cached_property
    def lacks_active(self) -> np.ndarray:
        """For each seed, whether its passive learner diverged and its active agent's end is unknown."""
        return self.floored("passive")[:, -1] & np.isnan(self.final("active", "eval_return"))

    @cached_property
    def rated(self) -> np.ndarray:
        """For each seed, whether it counts for relative performance and for the share that collapsed.

        None does unless most active agents have learnt, since a few can pass by luck. A passive learner that
        diverged counts even if its active agent is unknown, since leaving it out would flatter the rest.
        """
        evaluated = ~np.isnan(self.final("passive", "eval_return"))
        return (self.learnt | self.lacks_active) & evaluated & (self.learnt.sum() > self.not_learnt.sum())

    @cached_property
    def relative(self) -> np.ndarray:
        """[seeds, iterations]: NaN for unrated seeds, and while the active agent has not learnt."""
        active, passive = map(self._measured, AGENTS)
        values = np.where(self.floored("passive"), 0, relative_performance(active=active, passive=passive))
        unlearnt = self.curves("active", "eval_return") <= self.levels.learnt
        return np.where(unlearnt | ~self.rated[:, None], np.nan, values)

    @cached_property
    def collapsed(self) -> np.ndarray:
        """For each seed, whether it is rated and its passive agent has diverged or collapsed."""
        active, passive = (self.final(agent, "eval_return") for agent in AGENTS)
        fallen = learning.has_collapsed(active=active, passive=passive, untrained=self.levels.untrained)
        return self.rated & (fallen | self.floored("passive")[:, -1])


def shared_seeds(groups: Sequence[Group]) -> list[int]:
    """Those that all have, with the active agents of the first."""
    first, *others = groups
    apart = {seed for group in others for seed in group.seeds_apart(first)}
    return sorted(set.intersection(*(set(group.seeds) for group in groups)) - apart)


def comparable(groups: Sequence[Group]) -> list[Group]:
    """Of one variant's tasks, those that are about as far along as the furthest."""
    furthest = max((group.progress for group in groups if group.runs), default=0)
    return [group for group in groups if group.runs and group.progress >= _CLOSE * furthest]


class Suite:
    def __init__(self, name: str, runs: Sequence[Run]) -> None:
        self.name, self.labels = name, Labels(runs)
        self._lowest = lowest_scores(runs)
        self._siblings = {run: same for same in group_by(runs, self._active_agent) for run in same}
        ordered = sorted(runs, key=lambda r: (natural(r.task), self.labels.order(r), r.config.seed))
        self.groups = [self._group(same) for same in group_by(ordered, lambda run: run.group_key)]
        # Those with something to draw.
        self.shown = [group for group in self.groups if group.runs]
        self.tasks = list(dict.fromkeys(group.task for group in self.shown))
        # The groups, sorted into those of one task that share their active agents.
        self.kin = group_by(self.groups, lambda group: (group.task, group.active))
        for kin in self.kin:
            plainest = min(kin, key=lambda group: self.labels.departures(group.example))
            for group in kin:
                group.baseline = plainest if len(kin) > 1 else None
            for same in group_by(kin, lambda group: group.example.schedule):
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

    def _active_agent(self, run: Run) -> tuple[object, ...]:
        return run.task, self.labels.active(run), run.schedule, run.config.seed

    def _group(self, runs: list[Run]) -> Group:
        """A run with a diverged learner always counts, since that learner's later scores are known."""
        length, long_enough = _common_length(runs)
        kept, left_out = [], []
        for run in runs:
            if run.diverged:
                kept.append(
                    completed(run, length=length, lowest=self._lowest[run], siblings=self._siblings[run])
                )
            elif run in long_enough:
                kept.append(run)
            else:
                left_out.append(run)
        labels, first = self.labels, runs[0]
        names = first.task, labels.variant(first), labels.active(first), labels.passive(first)
        return Group(*names, first, kept, left_out, length, self._lowest[first]["eval_return"])


def _common_length(runs: Sequence[Run]) -> tuple[int, list[Run]]:
    """The last iteration that counts for a group, and the runs that have got that far without failing."""
    ended_early = [run for run in runs if run.diverged and run.state == "diverged" and not run.is_complete]
    sound = [run for run in runs if not run.failure and run.length >= 0 and run not in ended_early]
    if not sound:
        return max((run.config.trainer.iterations for run in ended_early), default=0), []
    complete = [run.length for run in sound if run.is_complete]
    needed = median_high(complete) if complete else _CLOSE * max(run.length for run in sound)
    long_enough = [run for run in sound if run.length >= needed]
    return min(run.length for run in long_enough), long_enough
