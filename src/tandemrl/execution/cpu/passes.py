"""Passes as CPU kernels, and those for networks so small that torch's calls cost more than their sums."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tandemrl.envs import Space
from tandemrl.kernels import Array, dense
from tandemrl.networks import QNetwork
from tandemrl.networks.layers import Dense, Output
from tandemrl.networks.passes import Passes

# Beyond these, the wide kernels win by the multiplications that they skip.
_MOST_WEIGHTS_IN_A_LAYER = 320 * 320


def aligned(*shape: int) -> Array:
    """Zeros in float32 that start on a line of the cache, as torch's do and NumPy's do not."""
    return torch.zeros(shape).numpy()


def scaling(space: Space) -> tuple[Array, Array]:
    """The scale and the offset of each of a vector's features."""
    return np.full(space.frame, space.scale, np.float32), np.full(space.frame, space.offset, np.float32)


def is_dense(network: QNetwork) -> bool:
    """Whether it is dense layers with a ReLU between them, and nothing else."""
    return all(type(part) in (Dense, Output) and len(part.learned()) == 2 for part in network.parts)


def towers(network: QNetwork) -> list[slice]:
    """Which parameters belong to the layers, and which to the heads' own layers, if there are any."""
    split = network.starts[len(network.layers)]
    return [slice(0, split), slice(split, network.starts[-1])] if network.head_layers else [slice(0, split)]


def dense_layouts(network: QNetwork) -> list[Array]:
    """Each tower of a dense network, as `tandemrl.kernels.dense` describes it."""
    starts = zip(network.offsets[::2], network.offsets[1::2], network.shapes[::2], strict=False)
    rows = np.array([(weight, bias, inputs, outputs) for weight, bias, (outputs, inputs) in starts])
    return [rows[tower.start // 2 : tower.stop // 2] for tower in towers(network)]


class KernelPasses(Passes, ABC):
    """Always in float32, which is faster here than bfloat16. A kernel sees one tower at a time."""

    def __init__(self, online: QNetwork, target: QNetwork, *, mixed_precision: bool) -> None:
        super().__init__(online, target, mixed_precision=False)
        # For each pass that takes a gradient: its outputs, and what its backward pass needs.
        self._tape: list[tuple[Tensor, Any]] = []
        self._gradient = torch.zeros_like(online.flat)
        self._parts, self._shaped = self.parts(self._gradient), self.by_parameter(self._gradient)
        self._online, self._target, self._result = map(
            self._arrays, (online.flat, target.flat, self._gradient)
        )

    def online(self, inputs: Tensor) -> Tensor:
        array, saved = self._through_towers(inputs.contiguous().numpy(), self._online)
        outputs = torch.from_numpy(array)
        if torch.is_grad_enabled():
            self._tape.append((outputs.requires_grad_(), saved))
        return outputs

    def target(self, inputs: Tensor) -> Tensor:
        outputs, _ = self._through_towers(inputs.contiguous().numpy(), self._target)
        return torch.from_numpy(outputs)

    def outputs(self, inputs: Array) -> Array:
        """The online network's, without torch."""
        return self._through_towers(inputs, self._online)[0]

    def parts(self, flat: Tensor) -> list[Tensor]:
        start = self._network.offsets[self._fixed]
        return [*flat[:, start:]] if start and flat.ndim > 1 else [flat.view(-1)[start:]]

    def with_weights(self, inputs: Tensor, weights: Tensor) -> Tensor:
        return torch.from_numpy(self._through_towers(inputs.contiguous().numpy(), self._arrays(weights))[0])

    def begin(self) -> None:
        self._tape = []

    def gradients(self, loss: Tensor) -> list[Tensor]:
        grad_outputs = torch.autograd.grad(
            loss, [outputs for outputs, _ in self._tape], materialize_grads=True
        )
        return self.gradients_from(*(grad_q.contiguous().numpy() for grad_q in grad_outputs))

    def gradients_from(self, *grad_outputs: Array) -> list[Tensor]:
        """Given the loss's gradient in each pass's outputs."""
        for index, (grad_q, (_, saved)) in enumerate(zip(grad_outputs, self._tape, strict=True)):
            earlier = self._gradient.clone() if index else None
            valued = self._network.readout.valued
            parts = np.split(grad_q, [valued], -1) if self._network.head_layers else [grad_q]
            for tower, gradient in enumerate(parts):
                self._backward(np.ascontiguousarray(gradient), saved[tower], tower)
            if earlier is not None:
                self._gradient += earlier
        self._network.separate_streams(self._shaped)
        return self._parts

    def shaped(self, gradients: list[Tensor]) -> list[Tensor]:
        return self._shaped

    def _through_towers(self, inputs: Array, weights: list[list[Array]]) -> tuple[Array, Sequence[Any]]:
        if len(weights) == 1:
            outputs, saved = self._forward(inputs, weights[0])
            return outputs, (saved,)
        parts, saved = zip(*(self._forward(inputs, tower) for tower in weights), strict=True)
        return np.concatenate(parts, -1), saved

    def _arrays(self, flat: Tensor) -> list[list[Array]]:
        """For each tower, `flat` as the kernels take it."""
        views = [view.numpy() for view in self._network.views(flat)]
        return [views[tower] for tower in towers(self._network)]

    @abstractmethod
    def _forward(self, inputs: Array, weights: list[Array]) -> tuple[Array, Any]:
        """The outputs, and what `_backward` needs."""

    @abstractmethod
    def _backward(self, gradient: Array, saved: Any, tower: int) -> None:
        """Fill `_result`."""


class NarrowPasses(KernelPasses):
    """Takes stacked seeds too, and gives each the very bits that it would get alone."""

    name = "narrow kernels"

    def __init__(self, online: QNetwork, target: QNetwork, *, mixed_precision: bool) -> None:
        super().__init__(online, target, mixed_precision=mixed_precision)
        self._room = cache(aligned)

    @staticmethod
    def suits(network: QNetwork) -> bool:
        return (
            is_dense(network) and max(shape.numel() for shape in network.shapes) <= _MOST_WEIGHTS_IN_A_LAYER
        )

    def _arrays(self, flat: Tensor) -> list[list[Any]]:
        """With each tower's layout come its rows of `units` and its number of outputs."""
        return [
            [np.atleast_2d(flat.numpy()), layout, int(layout[:, 2].sum()) + 1, int(layout[-1, 3])]
            for layout in self._layouts
        ]

    @cached_property
    def _layouts(self) -> list[Array]:
        return dense_layouts(self._network)

    def _forward(self, inputs: Array, weights: list[Any]) -> tuple[Array, Array]:
        x, (flat, layout, count, width) = inputs.reshape(-1, *inputs.shape[-2:]), weights
        row, outputs = dense.row_length(x.shape[1]), np.empty((*x.shape[:2], width), np.float32)
        units = torch.empty(len(x), count, row).numpy()
        dense.forward_stack(x, flat, layout, units, self._room(width, row), outputs)
        return outputs.reshape(*inputs.shape[:-1], -1), units

    def _backward(self, gradient: Array, saved: Any, tower: int) -> None:
        (flat, layout, count, width), row = self._online[tower], saved.shape[-1]
        room, gradient = self._room(width + count, row), gradient.reshape(-1, *gradient.shape[-2:])
        dense.backward_stack(
            gradient, flat, layout, saved, room[:width], room[width:], self._result[tower][0]
        )
