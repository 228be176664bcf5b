"""What has been measured about one agent."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

Row = dict[str, Any]

DIAGNOSTICS = ("mc_error", "argmax_disagreement", "overestimation", "overestimation_greedy")
METRICS = ("eval_return", "eval_episodes", "loss", "mean_q", *DIAGNOSTICS, "human_normalized_score")
TIMINGS = ("train_steps_per_s", "eval_steps_per_s", "elapsed_seconds")
# The steps at which a learner exploded and diverged. Each stays in all of its later rows.
FAULTS = ("exploded_step", "diverged_step")
COLUMNS = ("iteration", "step", "agent", *METRICS, *TIMINGS, "eval_cut_episodes", "epsilon", *FAULTS)
# Columns that only some runs have follow these. Probes add their own.
ACTORS = ("replay_ratio", "weight_staleness", "actor_steps_per_s")
COLUMN_NAME = re.compile(r"[a-z][a-z0-9_]{0,63}")


def further_columns(rows: Iterable[Row]) -> list[str]:
    return sorted({name for row in rows for name in row} - {*COLUMNS, "wall_time"})


def is_timing(column: str) -> bool:
    return column.endswith(("_seconds", "_per_s"))


def _added(total: float, numbers: np.ndarray | float) -> float:
    if isinstance(numbers, np.ndarray):
        return float(np.concatenate([[total], numbers]).cumsum()[-1])
    return total + float(numbers)


class Record:
    """A row for each finished iteration, and running means for the current one.

    Attributes:
        exploded_step, diverged_step: The agent steps at which that happened to the learner, if it has.
        largest_reward: The greatest absolute reward in its data so far.
    """

    def __init__(self) -> None:
        self.rows: list[Row] = []
        self._sums: dict[str, tuple[float, float]] = {}
        self.exploded_step: int | None = None
        self.diverged_step: int | None = None
        self.largest_reward = 0.0

    def note_reward(self, size: float) -> None:
        self.largest_reward = max(self.largest_reward, size)

    def diverge(self, step: int) -> None:
        if self.diverged_step is None:
            self.diverged_step = step

    @property
    def has_ended(self) -> bool:
        """Whether the learner diverged in an earlier iteration, so that it takes no further part."""
        return bool(self.rows) and "diverged_step" in self.rows[-1]

    def add(self, metric: str, values: np.ndarray, weights: np.ndarray) -> None:
        """Towards a weighted mean."""
        self.tally(metric, values.astype(float) * weights, weights)

    def tally(self, metric: str, amounts: np.ndarray | float, per: np.ndarray | float) -> None:
        """The iteration's value is the sum of all `amounts` over that of all `per`.

        They are added one by one, so that the result does not depend on how they are grouped.
        """
        total, weights = self._sums.get(metric, (0.0, 0.0))
        self._sums[metric] = _added(total, amounts), _added(weights, per)

    def close_iteration(self, row: Row) -> None:
        means = {metric: total / weights for metric, (total, weights) in self._sums.items() if weights}
        faults = {name: step for name in FAULTS if (step := getattr(self, name)) is not None}
        self.rows.append(row | faults if "diverged_step" in faults else row | means | faults)
        self._sums = {}

    def has(self, iteration: int) -> bool:
        return bool(self.rows) and self.rows[-1]["iteration"] >= iteration

    def state_dict(self) -> dict[str, Any]:
        health = {name: getattr(self, name) for name in (*FAULTS, "largest_reward")}
        return {"rows": list(self.rows), "sums": dict(self._sums)} | health

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rows, self._sums = list(state["rows"]), dict(state["sums"])
        for name in (*FAULTS, "largest_reward"):
            setattr(self, name, state[name])
