"""The final figures: a row for each task and variant, and one for each variant over a suite's tasks."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tandemrl.analysis.gap import gap_closed, is_scored
from tandemrl.analysis.groups import Findings, Group, comparable
from tandemrl.analysis.statistics import Estimate, estimate
from tandemrl.utils.grouping import group_by

# Each gives three columns: the interquartile mean, then `_low` and `_high`.
MEASURES = {
    "active": ("active", "eval_return"),
    "passive": ("passive", "eval_return"),
    "relative": ("passive", "relative"),
    "active_normalized": ("active", "human_normalized_score"),
    "passive_normalized": ("passive", "human_normalized_score"),
}
DIFFERENCES = {"passive_difference": MEASURES["passive"], "relative_difference": MEASURES["relative"]}
GAP = "gap_closed"


def summarise(findings: Findings) -> pd.DataFrame:
    rows = []
    for suite in findings.suites:
        for kin in group_by(suite.groups, lambda group: (group.task, group.active)):
            rows += _ranked(
                {group: _row(group.task, [group] if group.runs else [], [group]) for group in kin}
            )
        for same in group_by(suite.groups, lambda group: group.variant):
            if len(pooled := comparable(same)) > 1:
                rows.append(_row(f"{suite.name}, {len(pooled)} tasks", pooled, same))
    return pd.DataFrame(rows).astype(dict.fromkeys(("steps", "pairs", "rank"), "Int64"))


def notes_on_gaps(findings: Findings) -> list[str]:
    """On each task whose variants of several seeds have no share of the gap."""
    groups = (group for suite in findings.suites for group in suite.groups if is_scored(group))
    unclear = (group for group in groups if np.isnan(gap_closed(group).value))
    where = dict.fromkeys(f"{group.task} {group.active}".strip() for group in unclear)
    return [
        f"{each}: passive DQN is not clearly below the active agent, so no share of the gap is defined."
        for each in where
    ]


def _ranked(rows: dict[Group, dict[str, Any]]) -> list[dict[str, Any]]:
    """Of groups with the same active agents. Those that can be ranked come last, the best first."""
    whole = (
        g for g, row in rows.items() if not np.isnan(row[GAP]) and g.plain and {*g.plain.seeds} <= {*g.seeds}
    )
    ranked = []
    for rivals in group_by(whole, lambda group: group.plain):
        ranked += (ordered := sorted((rows[group] for group in rivals), key=lambda row: -row[GAP]))
        for row in ordered:
            row["rank"] = 1 + sum(other[GAP] > row[GAP] for other in ordered)
    return [row for row in rows.values() if row["rank"] is None] + ranked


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
        differences = [
            np.subtract(*group.paired(agent, metric, group.baseline)) for group in groups if row["baseline"]
        ]
        row["pairs"] = sum(map(len, differences)) if differences else None
        add(name, metric, differences)
    share = gap_closed(groups[0]) if len(everything) == len(groups) == 1 else Estimate()
    row.update(zip((GAP, f"{GAP}_low", f"{GAP}_high"), share, strict=True), rank=None)
    return row


def _only(values: set[Any]) -> Any:
    return values.pop() if len(values) == 1 else None
