"""Which of the shared replay's transitions or sequences are drawn."""

from typing import Any

import numpy as np

from tandemrl.algorithms import Algorithm
from tandemrl.replay import Replay, SequenceReplay
from tandemrl.replay.priorities import Priorities
from tandemrl.replay.sequences import SequenceLayout
from tandemrl.settings import ReplaySettings
from tandemrl.utils.seeding import derive_seed


class Sampler:
    """Uniformly, or by the active learner's priorities."""

    def __init__(self, settings: ReplaySettings, layout: SequenceLayout | None, *, seed: int) -> None:
        self._size, self._seed = settings.batch_size, seed
        self.generator = np.random.default_rng(derive_seed(seed, "batches", "active"))
        self.priorities: Priorities | None = None
        if exponent := settings.priority_exponent:
            items = layout.sequences if layout else settings.capacity
            self.priorities = Priorities(items, exponent=exponent, importance=settings.importance_exponent)

    def uniform(self) -> np.ndarray:
        """The random numbers of the next shared batch."""
        return self.generator.random(self._size)

    def extra(self, algorithm: Algorithm, step: int) -> list[np.ndarray]:
        """The random numbers of an algorithm's extra batches, which are the same for every learner."""
        seeds = (
            derive_seed(self._seed, "extra batch", step, index) for index in range(algorithm.extra_batches)
        )
        return [np.random.default_rng(seed).random(self._size) for seed in seeds]

    def choose(
        self, replay: Replay | SequenceReplay, uniform: np.ndarray, window: int
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The numbers of the items to draw and, with priorities, their importance weights."""
        if self.priorities:
            return self.priorities.choose(uniform, replay.items)
        return replay.choose(uniform, window), None

    def state_dict(self) -> dict[str, Any]:
        priorities = self.priorities and self.priorities.state_dict()
        return {"generator": self.generator.bit_generator.state, "priorities": priorities}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.generator.bit_generator.state = state["generator"]
        if self.priorities:
            self.priorities.load_state_dict(state["priorities"])
