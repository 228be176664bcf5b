"""A learner's networks on a batch, as a loss reads them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NoReturn

import torch
from torch import Tensor

from tandemrl.errors import ConfigError
from tandemrl.networks import QNetwork
from tandemrl.networks.recurrent import RecurrentNetwork
from tandemrl.replay import Batch, SequenceBatch

if TYPE_CHECKING:
    from tandemrl.tandem.learner import Learner


class Outputs:
    """One learner's networks on one batch. Each forward pass runs on first use, and once.

    A name with `next` is about the next observation, and one with `target` about the target network. Those
    that end in `q` are [B, A] action values. `online`, `next_online`, `target` and `next_target` are the
    outputs behind them: [B, A], or [B, A, N] for an algorithm with N outputs for each action.

    If `learning`, a gradient flows through `online`, `q`, `heads`, `features` and `next_features`.
    `extra` holds the same for each of the algorithm's extra batches.
    """

    def __init__(
        self, learner: Learner, batch: Batch, *, learning: bool, extra: Sequence[Outputs] = ()
    ) -> None:
        self._learner, self._readout, self._learning = learner, learner.online.readout, learning
        self._algorithm, self.batch, self.extra = learner.spec.algorithm, batch, extra
        # The last layer's outputs, by the name of their pass.
        self.known: dict[str, Tensor] = {}

    @property
    def online(self) -> Tensor:
        return self._readout.values(self._outputs("online"))

    @property
    def next_online(self) -> Tensor:
        return self._readout.values(self._outputs("next_online"))

    @property
    def target(self) -> Tensor:
        return self._readout.values(self._outputs("target"))

    @property
    def next_target(self) -> Tensor:
        return self._readout.values(self._outputs("next_target"))

    @property
    def q(self) -> Tensor:
        return self._algorithm.action_values(self.online)

    @property
    def next_q(self) -> Tensor:
        return self._algorithm.action_values(self.next_online)

    @property
    def target_q(self) -> Tensor:
        return self._algorithm.action_values(self.target)

    @property
    def next_target_q(self) -> Tensor:
        return self._algorithm.action_values(self.next_target)

    @property
    def heads(self) -> dict[str, Tensor]:
        return self._readout.by_head(self._outputs("online"))

    @property
    def next_heads(self) -> dict[str, Tensor]:
        return self._readout.by_head(self._outputs("next_online"))

    @property
    def target_heads(self) -> dict[str, Tensor]:
        return self._readout.by_head(self._outputs("target"))

    @property
    def next_target_heads(self) -> dict[str, Tensor]:
        return self._readout.by_head(self._outputs("next_target"))

    @property
    def features(self) -> Tensor:
        """[B, units] the last hidden layer, which is what the output layer is given."""
        return self._features("online")

    @property
    def next_features(self) -> Tensor:
        return self._features("next_online")

    @property
    def target_features(self) -> Tensor:
        return self._features("target")

    @property
    def next_target_features(self) -> Tensor:
        return self._features("next_target")

    @property
    def state(self) -> dict[str, Tensor]:
        """The algorithm's own tensors."""
        return self._learner.state

    @property
    def network(self) -> QNetwork:
        """The online network, to be called with a gradient."""
        if self._learning and not self._algorithm.needs_autograd:
            raise ConfigError(
                f"{type(self._algorithm).__name__} reads own.network or its features, whose gradient the "
                "CPU's kernels would not see. Add `needs_autograd = True` to the class."
            )
        return self._learner.passes.networks["online"]

    def q_with(self, weights: Tensor) -> Tensor:
        """`q` under other weights, such as an earlier copy of `learner.tensors["online"]`. No gradient."""
        with torch.no_grad():
            return self._algorithm.action_values(self._readout.values(self._with(weights)))

    def _with(self, weights: Tensor) -> Tensor:
        return self._learner.passes.with_weights(self.batch.observation, weights)

    def _outputs(self, name: str) -> Tensor:
        if name not in self.known:
            passes = self._learner.passes
            network = passes.online if name.endswith("online") else passes.target
            with torch.set_grad_enabled(self._learning and name == "online"):
                self.known[name] = network(self._inputs(name))
        return self.known[name]

    def _inputs(self, name: str) -> Tensor:
        return self.batch.next_observation if name.startswith("next_") else self.batch.observation

    def _features(self, name: str) -> Tensor:
        """From a pass through torch, which also serves as the `online` pass if that has not run yet."""
        if (key := f"{name} features") not in self.known:
            online = name.endswith("online")
            network = self.network if online else self._learner.passes.networks["target"]
            with torch.set_grad_enabled(self._learning and online), network.watching() as seen:
                outputs = self._through(network, name)
            self.known[key] = seen[-1][1].flatten(1).float()
            if name == "online" and self._algorithm.needs_autograd:
                self.known.setdefault(name, outputs)
        return self.known[key]

    def _through(self, network: QNetwork, name: str) -> Tensor:
        return network.outputs(self._inputs(name))


class SequenceOutputs(Outputs):
    """Each network runs once over the sequences, from the learner's own stored memory."""

    batch: SequenceBatch

    def _with(self, weights: Tensor) -> Tensor:
        return self._rows(self._through(self._learner.passes.spare(weights), "online"), "online")

    def _through(self, network: QNetwork, name: str) -> Tensor:
        batch = self.batch
        if isinstance(network, RecurrentNetwork):
            memory = batch.memories[self._learner]
            return network.unroll(batch.inputs, batch.cues, batch.keep, memory, burn_in=batch.burn_in)
        return super()._through(network, name)

    def _inputs(self, name: str) -> Tensor:
        return self.batch.inputs[self.batch.burn_in :].flatten(0, 1)

    def _outputs(self, name: str) -> Tensor:
        which = name.removeprefix("next_")
        if which not in self.known:
            passes = self._learner.passes
            with torch.set_grad_enabled(self._learning and which == "online"):
                if which == "online" and not self._learner.online.memory_size:
                    self.known[which] = passes.online(self._inputs(which))
                else:
                    self.known[which] = self._through(passes.networks[which], which)
        return self._rows(self.known[which] if name == which else self.known[which].detach(), name)

    def _features(self, name: str) -> Tensor:
        return self._rows(super()._features(name.removeprefix("next_")), name)

    def _rows(self, unrolled: Tensor, name: str) -> Tensor:
        """Of all the steps after the burn-in, those of the observations or of the next ones."""
        if name.startswith("next_"):
            return unrolled.index_select(0, self.batch.following)
        return unrolled[: len(self.batch.action)]


class KeptOutputs:
    """Some of the active learner's outputs on a batch, for passive learners that come to it later."""

    def __init__(self, outputs: Outputs, names: Iterable[str]) -> None:
        self.batch = outputs.batch
        for name in names:
            setattr(self, name, getattr(outputs, name))

    def __getattr__(self, name: str) -> NoReturn:
        raise ConfigError(
            f"A pure algorithm reads active.{name}, but its active_outputs do not list {name!r}. List it "
            "there, or remove `pure = True`."
        )
