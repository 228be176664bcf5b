"""Greedy actions from the CPU's kernels, for algorithms that act on the mean of an action's outputs."""

import numpy as np

from tandemrl.acting.policy import Policy
from tandemrl.algorithms import Algorithm
from tandemrl.execution.cpu.passes import dense_layouts
from tandemrl.kernels import dense
from tandemrl.networks.passes import Passes
from tandemrl.replay import Encoder


class DensePolicy(Policy):
    """For a dense network, in one call."""

    name = "kernel"

    def __init__(self, passes: Passes, encoder: Encoder, algorithm: Algorithm) -> None:
        super().__init__(passes, encoder, algorithm)
        network, space = self._network, encoder.space
        layout = dense_layouts(network)[0]
        layout[-1, 3] = network.readout.per_action
        scale, offset = (np.full(space.frame, each, np.float32) for each in (space.scale, space.offset))
        self._arguments = scale, offset, network.flat.numpy(), layout, network.readout.each
        self._room = np.empty((0, layout[0, 2] + layout[:, 3].sum()), np.float32)

    def _greedy(self, observations: np.ndarray) -> list[int]:
        if len(observations) > len(self._room):
            self._room = np.empty((len(observations), self._room.shape[1]), np.float32)
        return dense.greedy(observations, *self._arguments, self._room).tolist()
