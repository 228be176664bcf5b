"""Passes as CPU kernels, and those for networks so small that torch's calls cost more than their sums."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tandemrl.kernels import Array, dense, volume
from tandemrl.networks import QNetwork
from tandemrl.networks.passes import Passes
from tandemrl.networks.volume import VolumeConv

# Beyond these, matrix products win.
_MOST_WEIGHTS_IN_A_LAYER = 96 * 96
_MOST_VOLUME_OUTPUTS = 32


class FusedPasses(Passes, ABC):
    """Always in float32, which is faster here than bfloat16."""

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
        array, saved = self._forward(inputs.contiguous().numpy(), self._online)
        outputs = torch.from_numpy(array)
        if torch.is_grad_enabled():
            self._tape.append((outputs.requires_grad_(), saved))
        return outputs

    def target(self, inputs: Tensor) -> Tensor:
        outputs, _ = self._forward(inputs.contiguous().numpy(), self._target)
        return torch.from_numpy(outputs)

    def outputs(self, inputs: Array) -> Array:
        """The online network's, without torch."""
        return self._forward(inputs, self._online)[0]

    def parts(self, flat: Tensor) -> list[Tensor]:
        start = self._network.offsets[self._fixed]
        return [*flat[:, start:]] if start and flat.ndim > 1 else [flat.view(-1)[start:]]

    def with_weights(self, inputs: Tensor, weights: Tensor) -> Tensor:
        return torch.from_numpy(self._forward(inputs.contiguous().numpy(), self._arrays(weights))[0])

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
            self._backward(grad_q, saved)
            if earlier is not None:
                self._gradient += earlier
        if self._network.streams:
            self._network.readout.separate_streams(self._shaped[-2])
        return self._parts

    def shaped(self, gradients: list[Tensor]) -> list[Tensor]:
        return self._shaped

    def _arrays(self, flat: Tensor) -> list[Array]:
        """`flat` as the kernels take it."""
        return [view.numpy() for view in self._network.views(flat)]

    @abstractmethod
    def _forward(self, inputs: Array, weights: list[Array]) -> tuple[Array, Any]:
        """The outputs, and what `_backward` needs."""

    @abstractmethod
    def _backward(self, gradient: Array, saved: Any) -> None:
        """Fill `_result`."""


class NarrowPasses(FusedPasses):
    """Takes stacked seeds too, and gives each the very bits that it would get alone."""

    @staticmethod
    def suits(network: QNetwork) -> bool:
        sizes = (layer.weight.shape[-2:].numel() for layer in network.head)
        return not network.torso and max(sizes) <= _MOST_WEIGHTS_IN_A_LAYER

    def _arrays(self, flat: Tensor) -> list[Array]:
        layout = self._network.dense_layout()
        self._units, self._width = int(layout[0, 2] + layout[:, 3].sum()), int(layout[-1, 3])
        return [np.atleast_2d(flat.numpy()), layout]

    def _forward(self, inputs: Array, weights: list[Array]) -> tuple[Array, Array]:
        x = inputs.reshape(-1, *inputs.shape[-2:])
        units = np.empty((len(x), self._units, x.shape[1]), np.float32)
        outputs = np.empty((*x.shape[:2], self._width), np.float32)
        dense.forward(x, *weights, units, outputs)
        return outputs.reshape(*inputs.shape[:-1], -1), units

    def _backward(self, gradient: Array, saved: Any) -> None:
        gradient, flow = gradient.reshape(-1, *gradient.shape[-2:]), np.empty_like(saved[0])
        dense.backward(gradient, *self._online, saved, flow, self._result[0])


class VolumePasses(FusedPasses):
    @staticmethod
    def suits(network: QNetwork) -> bool:
        alone = [type(layer) for layer in network.torso] == [VolumeConv] and len(network.head) == 1
        return alone and not network.torso[0].normalised and network.readout.size <= _MOST_VOLUME_OUTPUTS

    def _forward(self, inputs: Array, weights: list[Array]) -> tuple[Array, Array]:
        return volume.forward(inputs, *weights), inputs

    def _backward(self, gradient: Array, saved: Any) -> None:
        for array in self._result:
            array.fill(0)
        volume.backward(saved, *self._online[:3], gradient, *self._result)
