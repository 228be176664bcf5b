from abc import abstractmethod
from collections.abc import Callable

import torch
from torch import Tensor

from tandemrl.replay import Batch
from tandemrl.settings import Settings

Forward = Callable[[Tensor], Tensor]


class Outputs:
    """One learner's networks on one batch. Each forward pass runs on first use, and once.

    The `q` properties are [B, A]. `online` and `next_target` are the raw outputs: [B, A] too, or [B, A, N]
    for a network with N quantiles. Only `online` and `q` carry a gradient, and only if `learning`.
    """

    def __init__(self, online: Forward, target: Forward, batch: Batch, *, learning: bool) -> None:
        self._online, self._target, self._batch, self._learning = online, target, batch, learning
        self.known: dict[str, Tensor] = {}

    @property
    def online(self) -> Tensor:
        return self._forward("online", self._online, self._batch.observation, self._learning)

    @property
    def next_target(self) -> Tensor:
        return self._forward("next_target", self._target, self._batch.next_observation, False)

    @property
    def q(self) -> Tensor:
        return self._values(self.online)

    @property
    def next_q(self) -> Tensor:
        return self._values(self._forward("next_online", self._online, self._batch.next_observation, False))

    @property
    def next_target_q(self) -> Tensor:
        return self._values(self.next_target)

    def _values(self, outputs: Tensor) -> Tensor:
        return outputs.mean(-1) if outputs.ndim > self._batch.action.ndim + 1 else outputs

    def _forward(self, name: str, network: Forward, inputs: Tensor, gradient: bool) -> Tensor:
        if name not in self.known:
            with torch.set_grad_enabled(gradient):
                self.known[name] = network(inputs)
        return self.known[name]


class Algorithm(Settings):
    """A learning rule. Its loss must not read values on the host or branch on them."""

    @property
    def outputs_per_action(self) -> int:
        return 1

    @property
    def reads_active(self) -> bool:
        """Whether the loss uses the active learner's outputs, so that only a passive learner can have it."""
        return False

    @property
    def reads_next_q(self) -> bool:
        """Whether the loss uses `own.next_q`, which can then share a pass with `own.q`. For speed only."""
        return False

    @abstractmethod
    def losses(
        self, batch: Batch, own: Outputs, active: Outputs, *, gamma: float
    ) -> tuple[Tensor, Tensor | None]:
        """The loss [B] of each transition, and which of them count (None: all).

        `active` has no gradient, and shows the active learner before its step on this batch.
        """
