"""What a probe is shown."""

from collections.abc import Callable
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from tandemrl.losses import unscale
from tandemrl.tandem.diagnostics import Values
from tandemrl.tandem.learner import Learner


class View:
    """One learner on a set of B states. Each property is computed on first use.

    Attributes:
        observations: [B, ...] as the network takes them.
        action: [B] the data's. None on the states that the passive agent visited.
        active: The active learner on the same states.
        later_greedy: [updates, B] the greedy actions after each of a few further updates, which are undone.
    """

    def __init__(
        self,
        learner: Learner,
        observations: Tensor,
        action: np.ndarray | None,
        active: "View | None",
        *,
        rescales: bool,
        rehearse: Callable[["View"], np.ndarray],
    ) -> None:
        self.learner, self.observations, self.action, self.active = (
            learner,
            observations,
            action,
            active or self,
        )
        self._rescales, self._rehearse = rescales, rehearse

    @torch.no_grad()
    def now(self) -> Values:
        outputs, readout = self.learner.passes.online(self.observations), self.learner.online.readout
        q = self.learner.spec.algorithm.action_values(readout.values(outputs))
        return Values.of(unscale(q) if self._rescales else q, self.learner.policy.scores(outputs))

    @cached_property
    def values(self) -> Values:
        return self.now()

    @property
    def q(self) -> np.ndarray:
        return self.values.q

    @property
    def greedy(self) -> np.ndarray:
        return self.values.greedy

    @cached_property
    def hidden(self) -> list[Tensor]:
        """Each hidden layer's activations, as [B, places, units]."""
        with torch.no_grad():
            return self.learner.online.hidden(self.observations)

    @property
    def later_greedy(self) -> np.ndarray:
        return self._rehearse(self)
