"""All results as one data frame."""

import warnings
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from tandemrl.analysis.findings import Findings
from tandemrl.analysis.groups import Group
from tandemrl.analysis.results import AGENTS
from tandemrl.analysis.runs import Run


def load(folder: str | PathLike[str]) -> pd.DataFrame:
    """One row per run, iteration and agent, from a run or from all runs below `folder`.

    The columns are `run`, `task`, `variant`, `seed`, `state`, each setting that varies, those of
    `results.csv`, and three more. `relative_performance` is in passive rows, where the report has a value.
    `included` says whether the report counts the row. `filled` says that the run did not measure the row's
    return, because a learner had diverged. The report's notes come as a warning.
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
    columns = dict.fromkeys(name for _, run in runs for _, name in run.curves if name not in described)
    tables = [_table(group, run, list(columns)) for group, run in runs]
    results = pd.DataFrame({name: np.concatenate([table[name] for table in tables]) for name in tables[0]})
    repeated = described.loc[described.index.repeat([len(table["step"]) for table in tables])]
    return pd.concat([repeated.reset_index(drop=True), results.astype({"step": int})], axis=1)


def _table(group: Group, run: Run, columns: list[str]) -> dict[str, np.ndarray]:
    """The run's rows by column, in order of iteration and agent."""
    absent = np.full(run.length + 1, np.nan)

    def by_agent(name: str) -> np.ndarray:
        return np.column_stack([run.curves.get((agent, name), absent) for agent in AGENTS])

    iteration, agent = np.nonzero(~np.isnan(by_agent("step")))
    table = {"iteration": iteration, "step": absent, "agent": np.array(AGENTS)[agent]}
    table |= {name: by_agent(name)[iteration, agent] for name in columns}
    relative, last = np.column_stack([absent, absent]), -1
    if run in group.runs:
        relative[: group.length + 1, 1], last = group.relative[group.runs.index(run)], group.length
    floored_from = np.array([run.floored_from.get(each, np.inf) for each in AGENTS])
    return table | {
        "relative_performance": relative[iteration, agent],
        "included": iteration <= last,
        "filled": (iteration > run.recorded) | (iteration >= floored_from[agent]),
    }
