"""Choosing actions."""

from collections.abc import Sequence
from random import Random

import numpy as np
import torch
from torch import Tensor

from tandemrl.kernels import dense
from tandemrl.networks import QNetwork
from tandemrl.passes import Passes, VolumePasses
from tandemrl.replay import Encoder


def explore(random: Random, epsilon: float, actions: int) -> int | None:
    """A uniformly random action with probability `epsilon`, else None."""
    return random.randrange(actions) if random.random() < epsilon else None


class Policy:
    """Greedy actions under a network's current weights."""

    def __init__(self, network: QNetwork, encoder: Encoder) -> None:
        self._network, self._encoder = network, encoder
        self._device = network.dense_parameters[0].device

    def action(self, observation: np.ndarray) -> int:
        return self._greedy(observation[None])[0]

    def actions(self, observations: Sequence[np.ndarray]) -> list[int]:
        return self._greedy(np.array(observations))

    @torch.no_grad()
    def values(self, observations: Tensor) -> Tensor:
        """[B, A] from raw observations that are on the device."""
        return self._network.q_values(self._network.forward(self._encoder(observations)))

    def _greedy(self, observations: np.ndarray) -> list[int]:
        return self.values(torch.from_numpy(observations).to(self._device)).argmax(-1).tolist()


class DensePolicy(Policy):
    """The same for a dense network on a CPU, in one call."""

    def __init__(self, network: QNetwork, encoder: Encoder) -> None:
        super().__init__(network, encoder)
        space, layout = encoder.space, network.dense_layout()
        scale, offset = (np.full(space.frame, each, np.float32) for each in (space.scale, space.offset))
        self._arguments = scale, offset, network.flat.numpy(), layout, network.outputs_per_action
        self._room = np.empty((2, 0, layout[:, 2:].max()), np.float32)

    def _greedy(self, observations: np.ndarray) -> list[int]:
        if len(observations) > self._room.shape[1]:
            self._room = np.empty((2, len(observations), self._room.shape[2]), np.float32)
        return dense.greedy(observations, *self._arguments, self._room).tolist()


class FusedPolicy(Policy):
    """The same for a fused network with one output per action, on observations that need no scaling."""

    def __init__(self, network: QNetwork, encoder: Encoder, passes: VolumePasses) -> None:
        super().__init__(network, encoder)
        self._passes = passes

    def _greedy(self, observations: np.ndarray) -> list[int]:
        return self._passes.outputs(observations.astype(np.float32)).argmax(-1).tolist()


def make_policy(passes: Passes, encoder: Encoder) -> Policy:
    network, space = passes.networks["online"], encoder.space
    if not network.torso and network.flat.is_cpu:
        return DensePolicy(network, encoder)
    unscaled = (space.scale, space.offset, space.stack) == ((1,), (0,), 1)
    if isinstance(passes, VolumePasses) and unscaled and network.outputs_per_action == 1:
        return FusedPolicy(network, encoder, passes)
    return Policy(network, encoder)
