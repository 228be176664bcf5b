"""Choosing actions."""

from collections.abc import Sequence
from random import Random

import numpy as np
import torch

from tandemrl.networks import QNetwork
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

    def _greedy(self, observations: np.ndarray) -> list[int]:
        network = self._network
        with torch.inference_mode():
            inputs = network.prepare(self._encoder(torch.from_numpy(observations).to(self._device)))
            return network.q_values(network.forward(inputs)).argmax(-1).tolist()


class DensePolicy(Policy):
    """The same for a dense network on a CPU, through NumPy, whose calls cost a fifth of torch's."""

    def __init__(self, network: QNetwork, encoder: Encoder) -> None:
        super().__init__(network, encoder)
        views = [parameter.detach().numpy() for parameter in network.dense_parameters]
        *self._hidden, self._output = [(w.T, b) for w, b in zip(views[::2], views[1::2], strict=True)]
        self._scale = np.array(encoder.space.scale, np.float32)
        self._offset = np.array(encoder.space.offset, np.float32) if any(encoder.space.offset) else None
        self._zero = np.zeros((), np.float32)

    def action(self, observation: np.ndarray) -> int:
        return int(self._q_values(observation).argmax())

    def _greedy(self, observations: np.ndarray) -> list[int]:
        return self._q_values(observations).argmax(-1).tolist()

    def _q_values(self, observations: np.ndarray) -> np.ndarray:
        x = observations * self._scale
        if self._offset is not None:
            x += self._offset
        for weight, bias in self._hidden:
            x = x.dot(weight)
            x += bias
            np.maximum(x, self._zero, out=x)
        x = x.dot(self._output[0])
        x += self._output[1]
        quantiles = self._network.outputs_per_action
        return x if quantiles == 1 else x.reshape(*x.shape[:-1], -1, quantiles).mean(-1)


def make_policy(network: QNetwork, encoder: Encoder) -> Policy:
    dense = not network.torso and network.dense_parameters[0].is_cpu
    return (DensePolicy if dense else Policy)(network, encoder)
