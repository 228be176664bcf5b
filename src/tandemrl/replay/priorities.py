"""Drawing in proportion to the error (Schaul et al., 2016)."""

from functools import cached_property
from typing import Any

import numpy as np
import torch

from tandemrl.kernels import tree

# No item's priority is zero, and a diverged learner's do not spoil the sums before that is reported.
_LEAST, _MOST = 1e-6, 1e30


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
        new = np.arange(max(self._count, count - self._capacity), count)
        tree.assign(self._tree, new % self._capacity, np.full(len(new), self._highest))
        self._count, leaves = count, tree.find(self._tree, uniform)
        masses = self._leaves[leaves]
        return count - 1 - (count - 1 - leaves) % self._capacity, (masses.min() / masses) ** self._importance

    def update(self, numbers: np.ndarray, errors: np.ndarray) -> None:
        masses = np.fmax(np.fmin(errors, _MOST, dtype=float), _LEAST) ** self._exponent
        self._highest = max(self._highest, float(masses.max()))
        tree.assign(self._tree, numbers % self._capacity, masses)

    def state_dict(self) -> dict[str, Any]:
        leaves = torch.tensor(self._leaves[: min(self._count, self._capacity)])
        return {"leaves": leaves, "count": self._count, "highest": self._highest}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._count, self._highest = state["count"], state["highest"]
        tree.assign(self._tree, np.arange(len(state["leaves"])), state["leaves"].numpy())
