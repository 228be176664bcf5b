"""Drawing in proportion to the error (Schaul et al., 2016)."""

from functools import cached_property
from typing import Any

import numpy as np
import torch

from tandemrl.kernels import tree


class Priorities:
    """Of the newest `capacity` items, numbered as they arrive. A new one gets the highest so far."""

    def __init__(self, capacity: int, *, exponent: float, importance: float) -> None:
        self._capacity, self._exponent, self._importance = capacity, exponent, importance
        self._count, self._highest = 0, 1.0
        self.nbytes = 16 << (capacity - 1).bit_length()

    @cached_property
    def _tree(self) -> np.ndarray:
        return np.zeros(self.nbytes // 8)

    @cached_property
    def _leaves(self) -> np.ndarray:
        return self._tree[len(self._tree) // 2 :]

    def choose(self, uniform: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Of `count` items so far, one for each number in [0, 1), with importance weights of at most 1."""
        known, self._count = self._count, count
        return tree.draw(self._tree, uniform, known, count, self._capacity, self._highest, self._importance)

    def update(self, numbers: np.ndarray, errors: np.ndarray) -> None:
        highest = tree.update(self._tree, numbers, errors, self._capacity, self._exponent)
        self._highest = max(self._highest, highest)

    def state_dict(self) -> dict[str, Any]:
        leaves = torch.tensor(self._leaves[: min(self._count, self._capacity)])
        return {"leaves": leaves, "count": self._count, "highest": self._highest}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._count, self._highest = state["count"], state["highest"]
        tree.assign(self._tree, np.arange(len(state["leaves"])), state["leaves"].numpy())
