"""Choosing actions."""

from collections.abc import Callable, Sequence
from random import Random

import numpy as np
import torch
from torch import Tensor

from tandemrl.execution.cpu import Passes, VolumePasses
from tandemrl.kernels import dense
from tandemrl.networks import QNetwork
from tandemrl.networks.recurrent import CUE, RecurrentNetwork
from tandemrl.replay import Encoder

# From action values and heads to the numbers whose highest is chosen.
Rule = Callable[[Tensor, dict[str, Tensor]], Tensor]
Rows = Sequence[np.ndarray] | np.ndarray


def explore(random: Random, epsilon: float, actions: int) -> int | None:
    """A uniformly random action with probability `epsilon`, else None."""
    return random.randrange(actions) if random.random() < epsilon else None


def remember(memory: np.ndarray, action: int, reward: float) -> None:
    """Tell one episode's memory, if it has any, what was done and what that paid."""
    if memory.size:
        memory[-CUE:] = action + 1, reward


class Policy:
    """Greedy actions under a network's current weights.

    An episode's memory is `memory_size` float32 numbers, which start at zero.
    """

    def __init__(self, passes: Passes, encoder: Encoder, rule: Rule | None = None) -> None:
        self._passes, self._encoder, self._rule = passes, encoder, rule
        self._network: QNetwork = passes.networks["online"]
        self._device, self.memory_size = self._network.flat.device, self._network.memory_size

    def action(self, observation: np.ndarray) -> int:
        return self._greedy(observation[None])[0]

    def actions(self, observations: Rows, memories: Rows = ()) -> list[int]:
        """`memories` take the observations in. After the step, `remember` its outcome."""
        return self._greedy(np.array(observations))

    @torch.no_grad()
    def values(self, observations: Tensor) -> Tensor:
        """[B, A] scores from raw observations that are on the device."""
        forward = self._passes.online if self._rule else self._network.outputs
        return self.scores(forward(self._encoder(observations)))

    def scores(self, outputs: Tensor) -> Tensor:
        readout = self._network.readout
        q = readout.q(readout.values(outputs))
        return self._rule(q, readout.by_head(outputs)) if self._rule else q

    def _greedy(self, observations: np.ndarray) -> list[int]:
        return self.values(torch.from_numpy(observations).to(self._device)).argmax(-1).tolist()


class RecurrentPolicy(Policy):
    _network: RecurrentNetwork

    @torch.no_grad()
    def actions(self, observations: Rows, memories: Rows = ()) -> list[int]:
        raw, before = (torch.from_numpy(np.array(each)).to(self._device) for each in (observations, memories))
        outputs, states = self._network.step(self._encoder(raw), before)
        for memory, state in zip(memories, states.cpu().numpy(), strict=True):
            memory[:-CUE] = state
        return self.scores(outputs).argmax(-1).tolist()


class DensePolicy(Policy):
    """For a dense network on a CPU, in one call."""

    def __init__(self, passes: Passes, encoder: Encoder) -> None:
        super().__init__(passes, encoder)
        network, space = self._network, encoder.space
        layout = network.dense_layout()
        layout[-1, 3] = network.readout.per_action
        scale, offset = (np.full(space.frame, each, np.float32) for each in (space.scale, space.offset))
        self._arguments = scale, offset, network.flat.numpy(), layout, network.readout.each
        self._room = np.empty((2, 0, layout[:, 2:].max()), np.float32)

    def _greedy(self, observations: np.ndarray) -> list[int]:
        if len(observations) > self._room.shape[1]:
            self._room = np.empty((2, len(observations), self._room.shape[2]), np.float32)
        return dense.greedy(observations, *self._arguments, self._room).tolist()


class FusedPolicy(Policy):
    """For a fused network, on observations that need no scaling."""

    _passes: VolumePasses

    def _greedy(self, observations: np.ndarray) -> list[int]:
        readout, outputs = self._network.readout, self._passes.outputs(observations.astype(np.float32))
        if not readout.plain:
            outputs = outputs[:, : readout.per_action].reshape(-1, readout.actions, readout.each).sum(-1)
        return outputs.argmax(-1).tolist()


def make_policy(passes: Passes, encoder: Encoder, rule: Rule | None) -> Policy:
    network, space = passes.networks["online"], encoder.space
    if network.memory_size:
        return RecurrentPolicy(passes, encoder, rule)
    if not rule and not network.torso and network.flat.is_cpu:
        return DensePolicy(passes, encoder)
    unscaled = (space.scale, space.offset, space.stack) == ((1,), (0,), 1)
    if not rule and isinstance(passes, VolumePasses) and unscaled:
        return FusedPolicy(passes, encoder)
    return Policy(passes, encoder, rule)
