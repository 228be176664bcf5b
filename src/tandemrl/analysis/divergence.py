"""What the agents of a run score after one of them has diverged."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from tandemrl.analysis.results import AGENTS
from tandemrl.analysis.runs import Run
from tandemrl.utils.grouping import group_by

SCORES = ("eval_return", "human_normalized_score")


def lowest_scores(runs: Sequence[Run]) -> dict[Run, dict[str, float]]:
    """For each run, the lowest of each score that any agent has had at any iteration on that run's task."""
    lowest: dict[Run, dict[str, float]] = {}
    for same in group_by(runs, lambda run: run.scoring):
        floors = {}
        for score in SCORES:
            values = np.concatenate([run.curves[agent, score] for run in same for agent in AGENTS])
            floors[score] = float(np.fmin.reduce(values, initial=np.nan))
        lowest |= dict.fromkeys(same, floors)
    return lowest


def completed(run: Run, *, length: int, lowest: Mapping[str, float], siblings: Sequence[Run]) -> Run:
    """A run with a diverged learner, up to iteration `length` at least.

    The learner scores `lowest` from then on, and if it is the active one, so does the passive one. Where the
    rows stop although only the passive learner diverged, the active agent's scores come from a sibling, or
    stay unknown.

    Args:
        siblings: Runs whose settings and seed give them the same active agent.
    """
    count = max(length, run.length) + 1
    curves = {key: np.r_[each, np.full(count - len(each), np.nan)] for key, each in run.curves.items()}
    diverged = dict(run.diverged)
    if "active" not in diverged and (sibling := _furthest_twin(run, siblings)):
        later = slice(run.length + 1, min(count, sibling.length + 1))
        for score in SCORES:
            curves["active", score][later] = sibling.curves["active", score][later]
        if "active" in sibling.diverged:
            diverged["active"] = sibling.diverged["active"]
    steps, floored_from = np.arange(count) * run.config.trainer.train_steps, {}
    for agent, first in zip(AGENTS, (0, run.config.schedule.fork_iteration or 0), strict=True):
        curves[agent, "step"][first:] = steps[first:]
        step = min(diverged.get(agent, np.inf), diverged.get("active", np.inf))
        lost = (steps > step) | ((steps == step) & np.isnan(curves[agent, "eval_return"]))
        floored_from[agent] = max(first, count - int(lost.sum()))
        for score in SCORES:
            curves[agent, score][floored_from[agent] :] = lowest[score]
    return replace(run, curves=curves, diverged=diverged, floored_from=floored_from)


def _furthest_twin(run: Run, siblings: Sequence[Run]) -> Run | None:
    """The first rows can be equal by chance, so a twin must also have begun with the same code."""
    twins = [
        each
        for each in siblings
        if each.software.get("code", [])[:1] == run.software.get("code", [])[:1]
        and each.has_active_agent_of(run)
    ]
    return max(twins, key=lambda each: (each.length, "active" in each.diverged), default=None)
