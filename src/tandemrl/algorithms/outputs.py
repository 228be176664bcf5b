"""A learner's networks on a batch, as a loss reads them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from tandemrl.errors import ConfigError
from tandemrl.execution.cpu import FusedPasses
from tandemrl.networks import QNetwork
from tandemrl.networks.recurrent import RecurrentNetwork
from tandemrl.replay import Batch, SequenceBatch

if TYPE_CHECKING:
    from tandemrl.tandem.learner import Learner


class Outputs:
    """One learner's networks on one batch. Each forward pass runs on first use, and once.

    The `q` properties are [B, A]. `online` and `next_target` are [B, A] too, or [B, A, N] for a network with
    N outputs per action. Only `online`, `q` and `heads` carry a gradient, and only if `learning`.
    `extra` holds the same for each of the algorithm's extra batches.
    """

    def __init__(
        self, learner: Learner, batch: Batch, *, learning: bool, extra: Sequence[Outputs] = ()
    ) -> None:
        self._learner, self._readout, self._learning = learner, learner.online.readout, learning
        self.batch, self.extra = batch, extra
        self.known: dict[str, Tensor] = {}

    @property
    def online(self) -> Tensor:
        return self._readout.values(self._outputs("online"))

    @property
    def next_target(self) -> Tensor:
        return self._readout.values(self._outputs("next_target"))

    @property
    def q(self) -> Tensor:
        return self._q(self._outputs("online"))

    @property
    def next_q(self) -> Tensor:
        return self._q(self._outputs("next_online"))

    @property
    def target_q(self) -> Tensor:
        return self._q(self._outputs("target"))

    @property
    def next_target_q(self) -> Tensor:
        return self._q(self._outputs("next_target"))

    @property
    def heads(self) -> dict[str, Tensor]:
        return self._readout.by_head(self._outputs("online"))

    @property
    def next_heads(self) -> dict[str, Tensor]:
        return self._readout.by_head(self._outputs("next_online"))

    @property
    def state(self) -> dict[str, Tensor]:
        """The algorithm's own tensors."""
        return self._learner.state

    @property
    def network(self) -> QNetwork:
        """The online network, to be called with a gradient."""
        algorithm = self._learner.spec.algorithm
        if not algorithm.needs_autograd:
            raise ConfigError(
                f"{type(algorithm).__name__} reads own.network, whose gradient the CPU's kernels would not "
                "see. Add `needs_autograd = True` to the class."
            )
        return self._learner.passes.networks["online"]

    def q_with(self, weights: Tensor) -> Tensor:
        """`q` under other weights, such as an earlier copy of `learner.tensors["online"]`. No gradient."""
        with torch.no_grad():
            return self._q(self._with(weights))

    def _q(self, outputs: Tensor) -> Tensor:
        return self._readout.q(self._readout.values(outputs))

    def _with(self, weights: Tensor) -> Tensor:
        if isinstance(passes := self._learner.passes, FusedPasses):
            return passes.with_weights(self.batch.observation, weights)
        return self._learner.spare(weights).outputs(self.batch.observation)

    def _outputs(self, name: str) -> Tensor:
        if name not in self.known:
            passes, batch = self._learner.passes, self.batch
            network = passes.online if name.endswith("online") else passes.target
            with torch.set_grad_enabled(self._learning and name == "online"):
                self.known[name] = network(batch.next_observation if name[0] == "n" else batch.observation)
        return self.known[name]


class SequenceOutputs(Outputs):
    """Each network runs once over the sequences, from the learner's own stored memory."""

    batch: SequenceBatch

    def _with(self, weights: Tensor) -> Tensor:
        return self._unrolled(self._learner.spare(weights))[: len(self.batch.action)]

    def _unrolled(self, network: QNetwork) -> Tensor:
        batch = self.batch
        if isinstance(network, RecurrentNetwork):
            memory = batch.memories[self._learner]
            return network.unroll(batch.inputs, batch.cues, batch.keep, memory, burn_in=batch.burn_in)
        passes, inputs = self._learner.passes, batch.inputs[batch.burn_in :].flatten(0, 1)
        return passes.online(inputs) if network is passes.networks["online"] else network.outputs(inputs)

    def _outputs(self, name: str) -> Tensor:
        which = name.removeprefix("next_")
        if which not in self.known:
            with torch.set_grad_enabled(self._learning and which == "online"):
                self.known[which] = self._unrolled(self._learner.passes.networks[which])
        if name == which:
            return self.known[which][: len(self.batch.action)]
        return self.known[which].detach().index_select(0, self.batch.following)
