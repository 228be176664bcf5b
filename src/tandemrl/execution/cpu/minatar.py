"""MinAtar's networks as kernels, which visit only the cells that are set."""

from typing import Any

import numpy as np

from tandemrl.acting.policy import Policy
from tandemrl.envs import Space
from tandemrl.execution.cpu.passes import KernelPasses
from tandemrl.kernels import Array, volume
from tandemrl.kernels.definitions import stands_in
from tandemrl.networks import QNetwork
from tandemrl.networks.layers import Output, VolumeConv
from tandemrl.networks.passes import Passes

# Beyond this, matrix products win.
_MOST_VOLUME_OUTPUTS = 32


def passes_for(network: QNetwork, space: Space) -> type[Passes] | None:
    return VolumePasses if VolumePasses.suits(network) and stands_in("MinAtar network") else None


def policy_for(passes: type[Passes], space: Space) -> type[Policy] | None:
    unscaled = (space.scale, space.offset, space.frame) == ((1,), (0,), space.shape)
    return VolumePolicy if passes is VolumePasses and unscaled else None


class VolumePasses(KernelPasses):
    name = "MinAtar kernels"

    @staticmethod
    def suits(network: QNetwork) -> bool:
        alone = [type(part) for part in network.parts] == [VolumeConv, Output] and len(network.shapes) == 4
        return alone and network.readout.size <= _MOST_VOLUME_OUTPUTS

    def _forward(self, inputs: Array, weights: list[Array]) -> tuple[Array, Array]:
        return volume.forward(inputs, *weights), inputs

    def _backward(self, gradient: Array, saved: Any, tower: int) -> None:
        for array in self._result[0]:
            array.fill(0)
        volume.backward(saved, *self._online[0][:3], gradient, *self._result[0])


class VolumePolicy(Policy):
    """For the paper's MinAtar network, on observations that need no scaling."""

    name = "kernel"
    _passes: VolumePasses

    def _greedy(self, observations: np.ndarray) -> list[int]:
        readout, outputs = self._network.readout, self._passes.outputs(observations.astype(np.float32))
        if not readout.plain:
            outputs = outputs[:, : readout.per_action].reshape(-1, readout.actions, readout.each).sum(-1)
        return outputs.argmax(-1).tolist()
