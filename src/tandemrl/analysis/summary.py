"""The final figures: by task and variant, by variant over a suite's tasks, and by run."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from tandemrl.analysis.findings import Findings
from tandemrl.analysis.gap import gap_closed, rankings
from tandemrl.analysis.groups import FAULTS, Group, comparable
from tandemrl.analysis.results import AGENTS
from tandemrl.analysis.statistics import UNBOUNDED, Bounds, Estimate, estimate, mean_of_known, proportion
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
ESTIMATES = (*MEASURES, *DIFFERENCES, "collapsed", "gap_closed")
_FAULT_STEPS = {f"{agent}_{fault}_step": (agent, fault) for fault in FAULTS for agent in AGENTS}


def summarise(findings: Findings) -> pd.DataFrame:
    """Among variants with the same active agents, the ranked ones come last, the best first."""
    rows = []
    for suite in findings.suites:
        for kin in suite.kin:
            ranks = {group: rank for each in rankings(kin) for group, rank in each.places.items()}
            for group in [*(group for group in kin if group not in ranks), *ranks]:
                row = _row(group.task, [group] if group.runs else [], [group])
                rows.append(row | _columns("gap_closed", gap_closed(group)) | {"rank": ranks.get(group)})
        for same in group_by(suite.groups, lambda group: group.variant):
            if len(pooled := comparable(same)) > 1:
                rows.append(_row(f"{suite.name}, {len(pooled)} tasks", pooled, same))
    whole = ("steps", "pairs", "rank", *(f"{fault}_from" for fault in FAULTS))
    return pd.DataFrame(rows).astype(dict.fromkeys(whole, "Int64"))


def by_seed(findings: Findings) -> pd.DataFrame:
    """A row for each run that counts: the values from which the summary is made."""
    rows = []
    for group in findings.groups:
        finals = {name: group.final(*measure) for name, measure in MEASURES.items()}
        for index, run in enumerate(group.runs):
            row: dict[str, Any] = {"task": group.task, "variant": group.variant, "seed": run.config.seed}
            row |= {name: values[index] for name, values in finals.items()}
            row["learnt"] = None if group.lacks_active[index] else group.learnt[index]
            row["collapsed"] = group.collapsed[index] if group.rated[index] else None
            for name, (agent, fault) in _FAULT_STEPS.items():
                row[name] = group.faults(run, fault).get(agent)
            rows.append(row | {"run": run.name, "software": run.describe_software(run.software)})
    columns = ["task", "variant", "seed", *MEASURES, "learnt", "collapsed", *_FAULT_STEPS, "run", "software"]
    return pd.DataFrame(rows, columns=columns).astype(dict.fromkeys(_FAULT_STEPS, "Int64"))


def _row(task: str, groups: Sequence[Group], everything: Sequence[Group]) -> dict[str, Any]:
    """Of `groups`, which are those of `everything` that count."""
    row: dict[str, Any] = {"task": task, "variant": everything[0].variant}
    row["steps"] = _only({int(group.steps[-1]) for group in groups})
    row["runs"] = sum(len(group.runs) for group in groups)
    row["left_out"] = sum(len(group.runs) + len(group.left_out) for group in everything) - row["runs"]
    for fault in FAULTS:
        steps = [min(each.values()) for g in groups for run in g.runs if (each := g.faults(run, fault))]
        row[fault], row[f"{fault}_from"] = len(steps), min(steps, default=None)
    row["not_learnt"] = sum(int(group.not_learnt.sum()) for group in groups)

    def over_seeds(metric: str, tasks: list[np.ndarray], bounds: Bounds) -> Estimate:
        if metric == "eval_return" and len(groups) > 1:  # Different games' returns do not add up.
            return Estimate()
        return estimate(tasks, bounds)

    for name, (agent, metric) in MEASURES.items():
        finals = [group.final(agent, metric) for group in groups]
        row |= _columns(name, over_seeds(metric, finals, _bounds(metric, everything[0])))
    row["relative_mean"] = mean_of_known([mean_of_known(g.final("passive", "relative")) for g in groups])
    collapsed = [each for group in groups for each in group.collapsed[group.rated].tolist()]
    row |= _columns("collapsed", proportion(sum(collapsed), len(collapsed)))
    row["baseline"] = _only(
        {g.baseline.variant if g.baseline and g.baseline is not g else None for g in groups}
    )
    compared = groups if row["baseline"] else []
    for name, (agent, metric) in DIFFERENCES.items():
        differences = [np.subtract(*group.paired(agent, metric, group.baseline)) for group in compared]
        row["pairs"] = sum(map(len, differences)) if compared else None
        lowest, highest = _bounds(metric, everything[0])
        row |= _columns(name, over_seeds(metric, differences, (lowest - highest, highest - lowest)))
    return row


def _bounds(metric: str, group: Group) -> Bounds:
    return {"relative": (0, 1), "eval_return": group.example.return_bounds}.get(metric, UNBOUNDED)


def _columns(name: str, found: Estimate) -> dict[str, float]:
    return dict(zip((name, f"{name}_low", f"{name}_high"), found, strict=True))


def _only(values: set[Any]) -> Any:
    return values.pop() if len(values) == 1 else None
