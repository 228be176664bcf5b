"""The final figures: a row for each task and variant, and one for each variant over a suite's tasks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tandemrl.analysis.groups import Findings, Group, comparable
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
        rows += [_row(group.task, [group] if group.runs else [], [group]) for group in suite.groups]
        for same in group_by(suite.groups, lambda group: group.variant):
            if len(pooled := comparable(same)) > 1:
                rows.append(_row(f"{suite.name}, {len(pooled)} tasks", pooled, same))
    return pd.DataFrame(rows).astype({"steps": "Int64", "pairs": "Int64"})


def _row(task: str, groups: Sequence[Group], everything: Sequence[Group]) -> dict[str, Any]:
    row: dict[str, Any] = {"task": task, "variant": everything[0].variant}
    row["steps"] = _only({int(group.steps[-1]) for group in groups})
    row["runs"] = sum(len(group.runs) for group in groups)
    row["left_out"] = sum(len(group.runs) + len(group.left_out) for group in everything) - row["runs"]

    def add(name: str, metric: str, strata: list[np.ndarray]) -> None:
        adds_up = len(groups) == 1 or metric != "eval_return"  # Different games' returns do not.
        row.update(zip((name, f"{name}_low", f"{name}_high"), estimate(strata * adds_up), strict=True))

    for name, (agent, metric) in MEASURES.items():
        add(name, metric, [group.final(agent, metric) for group in groups])
    finals = [group.final("passive", "relative").mean() for group in groups]
    row["relative_mean"] = np.mean(finals) if finals else np.nan
    row["baseline"] = _only(
        {g.baseline.variant if g.baseline and g.baseline is not g else None for g in groups}
    )
    for name, (agent, metric) in DIFFERENCES.items():
        differences = [_paired(group, agent, metric) for group in groups if row["baseline"]]
        row["pairs"] = sum(map(len, differences)) if differences else None
        add(name, metric, differences)
    return row


def _paired(group: Group, agent: str, metric: str) -> np.ndarray:
    """The difference from the baseline over the same iterations, for each seed that both have."""
    if group.baseline is None or group.baseline.length != group.length:
        return np.empty(0)
    both = group, group.baseline
    first = max(each.final_from for each in both)
    own, theirs = (each.final(agent, metric, not_before=first) for each in both)
    return (
        own[np.isin(group.seeds, group.baseline.seeds)] - theirs[np.isin(group.baseline.seeds, group.seeds)]
    )


def _only(values: set[Any]) -> Any:
    return values.pop() if len(values) == 1 else None
