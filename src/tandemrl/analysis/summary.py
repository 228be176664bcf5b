"""The final figures: a row for each task and variant, and one for each variant over a suite's tasks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tandemrl.analysis.groups import Findings, Group
from tandemrl.analysis.statistics import estimate
from tandemrl.sorting import group_by

# Each gives three columns: the interquartile mean, then `_low` and `_high`.
MEASURES = {
    "active": ("active", "eval_return"),
    "passive": ("passive", "eval_return"),
    "relative": ("passive", "relative"),
    "active_normalized": ("active", "human_normalized_score"),
    "passive_normalized": ("passive", "human_normalized_score"),
}
DIFFERENCES = {"passive_difference": MEASURES["passive"], "relative_difference": MEASURES["relative"]}


def summarise(findings: Findings) -> pd.DataFrame:
    rows = []
    for suite in findings.suites:
        rows += [_row(group.task, [group]) for group in suite.groups]
        for same in group_by(suite.groups, lambda group: group.variant):
            if (count := sum(bool(group.runs) for group in same)) > 1:
                rows.append(_row(f"{suite.name}, {count} tasks", same))
    return pd.DataFrame(rows).astype({"steps": "Int64"})


def _row(task: str, everything: Sequence[Group]) -> dict[str, Any]:
    groups = [group for group in everything if group.runs]
    ends = {int(group.steps[-1]) for group in groups}
    row: dict[str, Any] = {"task": task, "variant": everything[0].variant}
    row["steps"] = ends.pop() if len(ends) == 1 else None
    row |= {"runs": sum(len(g.runs) for g in groups), "left_out": sum(len(g.left_out) for g in everything)}

    def add(name: str, metric: str, strata: list[np.ndarray]) -> None:
        pools = len(everything) == 1 or metric != "eval_return"  # Different games' returns do not add up.
        row.update(zip((name, f"{name}_low", f"{name}_high"), estimate(strata * pools), strict=True))

    for name, (agent, metric) in MEASURES.items():
        add(name, metric, [group.final(agent, metric) for group in groups])
    finals = [group.final("passive", "relative").mean() for group in groups]
    row["relative_mean"] = np.mean(finals) if finals else np.nan
    baselines = {group.baseline.variant for group in groups if group.baseline and group.baseline is not group}
    row["baseline"] = baselines.pop() if baselines else None
    for name, (agent, metric) in DIFFERENCES.items():
        add(name, metric, [_paired(group, agent, metric) for group in groups] if row["baseline"] else [])
    return row


def _paired(group: Group, agent: str, metric: str) -> np.ndarray:
    """The difference from the baseline, for each seed that both have."""
    if group.baseline is None or group.baseline.length != group.length:
        return np.empty(0)
    own, theirs = (pd.Series(each.final(agent, metric), each.seeds) for each in (group, group.baseline))
    common = own.index.intersection(theirs.index)
    return (own[common] - theirs[common]).to_numpy()
