"""Which of the shared replay's transitions or sequences are drawn."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tandemrl.kernels.random import fill_uniform
from tandemrl.replay import Replay, SequenceReplay
from tandemrl.replay.priorities import Priorities
from tandemrl.replay.sequences import SequenceLayout
from tandemrl.settings import ReplaySettings
from tandemrl.utils.seeding import derive_seed


def batch_key(seed: int, *labels: str | int) -> int:
    return derive_seed(seed, "batches", *labels)


def extra_keys(seed: int, names: Sequence[str]) -> dict[str, int]:
    """Of an algorithm's extra batches, which are the same for every learner."""
    return {name: batch_key(seed, "extra", index) for index, name in enumerate(names)}


class Sampler:
    """Uniformly, or by the active learner's priorities."""

    def __init__(self, settings: ReplaySettings, layout: SequenceLayout | None, *, seed: int) -> None:
        self._size = settings.batch_size
        self.key = batch_key(seed, "active")
        self.priorities: Priorities | None = None
        if exponent := settings.priority_exponent:
            items = layout.sequences if layout else settings.capacity
            self.priorities = Priorities(items, exponent=exponent, importance=settings.importance_exponent)

    def uniform(self, key: int, step: int) -> np.ndarray:
        """The random numbers of the batch with that `key` in the update at that `step`."""
        numbers = np.empty(self._size)
        fill_uniform(key, step, numbers)
        return numbers

    def choose(
        self, replay: Replay | SequenceReplay, uniform: np.ndarray, window: int
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The numbers of the items to draw and, with priorities, their importance weights."""
        if self.priorities:
            return self.priorities.choose(uniform, replay.items)
        return replay.choose(uniform, window), None

    def state_dict(self) -> dict[str, Any]:
        return {"priorities": self.priorities and self.priorities.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        if self.priorities:
            self.priorities.load_state_dict(state["priorities"])
