"""Which of the shared replay's transitions or sequences are drawn."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tandemrl.algorithms import Algorithm
from tandemrl.replay import Horizon, Replay, Sample, SequenceReplay
from tandemrl.replay.priorities import Priorities
from tandemrl.replay.sequences import Memories, SequenceLayout
from tandemrl.settings import ReplaySettings
from tandemrl.utils.seeding import derive_seed


class Sampler:
    """Uniformly, or by the active learner's priorities."""

    def __init__(self, settings: ReplaySettings, grid: SequenceLayout | None, *, seed: int) -> None:
        self._size, self._seed = settings.batch_size, seed
        self.generator = np.random.default_rng(derive_seed(seed, "batches", "active"))
        self.priorities: Priorities | None = None
        if exponent := settings.priority_exponent:
            items = grid.sequences if grid else settings.capacity
            self.priorities = Priorities(items, exponent=exponent, importance=settings.importance_exponent)

    def uniform(self) -> np.ndarray:
        """The random numbers of the next shared batch."""
        return self.generator.random(self._size)

    def extra(self, algorithm: Algorithm, step: int) -> list[np.ndarray]:
        """Those of an algorithm's extra batches, which are the same for every learner."""
        seeds = (
            derive_seed(self._seed, "extra batch", step, index) for index in range(algorithm.extra_batches)
        )
        return [np.random.default_rng(seed).random(self._size) for seed in seeds]

    def sample(
        self,
        replay: Replay | SequenceReplay,
        memories: Sequence[Memories],
        uniform: np.ndarray,
        window: int,
        horizon: Horizon,
        *,
        shared: bool = False,
    ) -> Sample:
        """`memories` are the passive learners'. The `shared` batch is the one to `reprioritise`."""
        if self.priorities:
            numbers, weights = self.priorities.choose(uniform, replay.items)
        else:
            numbers, weights = replay.choose(uniform, window), None
        if shared:
            self._drawn = numbers
        if isinstance(replay, SequenceReplay):
            return replay.gather(numbers, horizon, weights, memories)
        return replay.gather(numbers, horizon, weights)

    def reprioritise(self, errors: np.ndarray) -> None:
        assert self.priorities
        self.priorities.update(self._drawn, errors)

    def state_dict(self) -> dict[str, Any]:
        priorities = self.priorities and self.priorities.state_dict()
        return {"generator": self.generator.bit_generator.state, "priorities": priorities}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.generator.bit_generator.state = state["generator"]
        if self.priorities:
            self.priorities.load_state_dict(state["priorities"])
