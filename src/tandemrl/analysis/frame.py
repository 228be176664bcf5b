"""All results as one data frame."""

import warnings
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from tandemrl.analysis.groups import Findings, Group
from tandemrl.analysis.results import AGENTS
from tandemrl.analysis.runs import Run
from tandemrl.analysis.statistics import relative_performance

_ADDED = ("relative_performance", "included")


def load(folder: str | PathLike[str]) -> pd.DataFrame:
    """One row per run, iteration and agent, from a run or from all runs below `folder`.

    The columns are `run`, `task`, `variant`, `seed`, `state`, each setting that varies, those of
    `results.csv`, `relative_performance` (in passive rows), and `included`: whether the report counts the
    row. Runs that are missing, failed, shorter or unreadable are named in a warning.
    """
    findings = Findings.read(Path(folder).expanduser())
    if findings.notes:
        warnings.warn("\n".join(findings.notes), stacklevel=2)
    keys = dict.fromkeys(key for suite in findings.suites for key in suite.labels.varying)
    runs = findings.runs
    described = pd.DataFrame(
        {"run": run.name, "task": group.task, "variant": group.variant, "seed": run.config.seed}
        | {"state": run.state}
        | {key: run.settings.get(key) for key in keys}
        for group, run in runs
    )
    sizes = [len(run.table["step"]) for _, run in runs]
    names = dict.fromkeys(name for _, run in runs for name in run.table if name not in (*described, *_ADDED))
    absent = [np.full(size, np.nan) for size in sizes]
    results = pd.DataFrame(
        {
            name: np.concatenate(
                [run.table.get(name, nan) for (_, run), nan in zip(runs, absent, strict=True)]
            )
            for name in names
        }
    )
    relative = [_relative(group, run) for group, run in runs]
    results["relative_performance"] = np.where(results.agent == "passive", np.concatenate(relative), np.nan)
    last = [-1 if run in group.left_out else group.length for group, run in runs]
    results["included"] = results.iteration <= np.repeat(last, sizes)
    return pd.concat([described.loc[described.index.repeat(sizes)].reset_index(drop=True), results], axis=1)


def _relative(group: Group, run: Run) -> np.ndarray:
    """For each row. Iterations that are cut off have none, and no say in the floor."""
    counted = np.arange(run.length + 1) <= (group.length if run in group.runs else run.length)
    active, passive = (np.where(counted, run.curves[agent, "eval_return"], np.nan) for agent in AGENTS)
    return relative_performance(active=active, passive=passive)[run.table["iteration"]]
