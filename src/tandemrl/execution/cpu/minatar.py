"""MinAtar's networks as kernels, which compute only where an image differs from an empty one."""

import math
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tandemrl.acting.policy import Policy
from tandemrl.envs import Space
from tandemrl.execution.cpu.passes import KernelPasses
from tandemrl.kernels import Array, minatar
from tandemrl.kernels.definitions import stands_in
from tandemrl.kernels.sites import FILTERS
from tandemrl.networks import QNetwork
from tandemrl.networks.layers import Conv, Dense, Output, VolumeConv
from tandemrl.networks.passes import Passes

# If all the cells of a larger image are set, torch's 2-D convolution is faster.
_MOST_DENSE_CELLS = 400


def passes_for(network: QNetwork, space: Space) -> type[Passes] | None:
    if not (MinAtarPasses.suits(network) and stands_in("MinAtar network")):
        return None
    sparse = space.dtype == "bool" and not any(space.offset)
    gains = sparse or math.prod(space.shape) <= _MOST_DENSE_CELLS or type(network.parts[0]) is VolumeConv
    return MinAtarPasses if gains else None


def policy_for(passes: type[Passes], space: Space) -> type[Policy] | None:
    unscaled = (space.scale, space.offset, space.frame) == ((1,), (0,), space.shape)
    return MinAtarPolicy if passes is MinAtarPasses and unscaled else None


class MinAtarPasses(KernelPasses):
    name = "MinAtar kernels"

    def __init__(self, online: QNetwork, target: QNetwork, *, mixed_precision: bool) -> None:
        super().__init__(online, target, mixed_precision=mixed_precision)
        self._reach = partial(_reach, tuple(online.shapes[0]), online.shapes[2][1])

    @staticmethod
    def suits(network: QNetwork) -> bool:
        """Whether it is one small convolution, then dense layers, with nothing but ReLUs between them."""
        first, *others = network.parts
        usual = type(first) is Conv and (first.kernel_size, first.stride) == ((3, 3), (1, 1))
        if not (usual or type(first) is VolumeConv) or any(
            type(part) not in (Dense, Output) for part in others
        ):
            return False
        # A norm has tensors of its own, and a shared bias another shape.
        sizes = [shape[:1] for shape in network.shapes]
        return len(sizes) == 2 * len(network.parts) and sizes[::2] == sizes[1::2] and sizes[0] == (FILTERS,)

    def outputs(self, inputs: Array) -> Array:
        return minatar.forward(inputs, *self._online[0], self._reach(inputs.shape[1:]), False)[0]

    def _arrays(self, flat: Tensor) -> list[list[Array]]:
        network = self._network
        starts = zip(network.offsets[::2], network.offsets[1::2], network.shapes[::2], strict=False)
        layout = np.array([(weight, bias, shape[1:].numel(), shape[0]) for weight, bias, shape in starts])
        return [[flat.numpy(), layout]]

    def _forward(self, inputs: Array, weights: list[Array]) -> tuple[Array, Any]:
        reach = self._reach(inputs.shape[1:])
        outputs, saved = minatar.forward(inputs, *weights, reach, torch.is_grad_enabled())
        return outputs, (saved, reach)

    def _backward(self, gradient: Array, saved: Any, tower: int) -> None:
        fixed, result = self._network.fixed_layers, self._result[0][0]
        minatar.backward(gradient, saved[0], *self._online[0], saved[1], fixed, result)


class MinAtarPolicy(Policy):
    """For observations that need no scaling."""

    name = "kernel"
    _passes: MinAtarPasses

    def _greedy(self, observations: np.ndarray) -> list[int]:
        readout, outputs = (
            self._network.readout,
            self._passes.outputs(np.ascontiguousarray(observations, np.float32)),
        )
        if not readout.plain:
            outputs = outputs[:, : readout.per_action].reshape(-1, readout.actions, readout.each).sum(-1)
        return outputs.argmax(-1).tolist()


@cache
def _reach(filters: tuple[int, ...], features: int, image: tuple[int, ...]) -> tuple[Array, Array]:
    """As `tandemrl.kernels.minatar` describes it, from the shapes of the stored filters and of an image."""
    *window, channels = filters[1:]
    # A volume has one channel, and is padded.
    volume, padding = (image, 0) if len(window) == 2 else ((*image, 1), 1)
    extent = [side + 2 * padding - 2 for side in volume[:-1]]
    if len(image) != 3 or volume[-1] != channels or FILTERS * math.prod(extent) != features:
        raise ValueError(f"This network was not built for images of the shape {image}.")
    cells = np.indices(volume).reshape(len(volume), -1, 1)
    places = cells[:-1] + padding - np.indices(window).reshape(len(window), 1, -1)
    inside = ((places >= 0) & (places < np.reshape(extent, (-1, 1, 1)))).all(0)
    entries = np.arange(math.prod(window)) * channels + cells[-1]
    taps = np.stack([np.ravel_multi_index(tuple(places[:, inside]), extent), entries[inside]], -1)
    return np.append(0, inside.sum(1).cumsum()).astype(np.uint64), taps.astype(np.uint32)
