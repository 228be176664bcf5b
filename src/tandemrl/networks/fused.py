"""Whole networks as one CPU kernel each, for those so small that torch's calls cost more than their sums."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tandemrl.kernels import Array, dense, volume
from tandemrl.networks.network import QNetwork
from tandemrl.networks.volume import VolumeConv

# Beyond these, matrix products win.
_MOST_WEIGHTS_IN_A_LAYER = 128 * 128
_MOST_VOLUME_OUTPUTS = 32


class Fused(ABC):
    """`network.forward` in float32. The gradient goes to `weights`, all parameters as one flat tensor."""

    def __init__(self, network: QNetwork) -> None:
        self._network = network
        self.weights = network.flat.detach().requires_grad_()
        self._flat = network.flat.numpy()
        self._fixed = network.offsets[2 * network.fixed_layers]

    def __call__(self, inputs: Tensor) -> Tensor:
        if torch.is_grad_enabled():
            return self._network.by_action(_Node.apply(self.weights, inputs, self))
        return self._network.by_action(torch.from_numpy(self.forward(inputs.numpy())[0]))

    @abstractmethod
    def forward(self, inputs: Array) -> tuple[Array, Array]:
        """The outputs, and what `backward` needs."""

    @abstractmethod
    def backward(self, gradient: Array, saved: Array, d_flat: Array) -> None: ...


class _Node(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights: Tensor, inputs: Tensor, fused: Fused) -> Tensor:
        ctx.fused = fused
        outputs, ctx.saved = fused.forward(inputs.numpy())
        return torch.from_numpy(outputs)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        d_flat = np.zeros_like(ctx.fused._flat)
        ctx.fused.backward(np.ascontiguousarray(gradients[0].numpy()), ctx.saved, d_flat)
        d_flat[..., : ctx.fused._fixed] = 0
        return torch.from_numpy(d_flat), None, None


class FusedDense(Fused):
    """Takes stacked seeds too, and gives each the very bits that it would get alone."""

    def __init__(self, network: QNetwork) -> None:
        super().__init__(network)
        self._layout, self._rows = dense_layout(network), np.atleast_2d(self._flat)
        self._units = int(self._layout[0, 2] + self._layout[:, 3].sum())
        self._outputs = int(self._layout[-1, 3])

    def forward(self, inputs: Array) -> tuple[Array, Array]:
        x = np.ascontiguousarray(inputs).reshape(len(self._rows), -1, inputs.shape[-1])
        units = np.empty((len(x), self._units, x.shape[1]), np.float32)
        outputs = np.empty((*x.shape[:2], self._outputs), np.float32)
        dense.forward(x, self._rows, self._layout, units, outputs)
        return outputs.reshape(*inputs.shape[:-1], -1), units

    def backward(self, gradient: Array, saved: Array, d_flat: Array) -> None:
        gradient, flow = gradient.reshape(len(saved), -1, self._outputs), np.empty_like(saved[0])
        dense.backward(gradient, self._rows, self._layout, saved, flow, d_flat.reshape(self._rows.shape))


class FusedVolume(Fused):
    def __init__(self, network: QNetwork) -> None:
        super().__init__(network)
        self._parameters = list(network.views(self._flat))

    def forward(self, inputs: Array) -> tuple[Array, Array]:
        images = np.ascontiguousarray(inputs)
        return volume.forward(images, *self._parameters), images

    def backward(self, gradient: Array, saved: Array, d_flat: Array) -> None:
        volume.backward(saved, *self._parameters[:3], gradient, *self._network.views(d_flat))


def dense_layout(network: QNetwork) -> Array:
    """A network of dense layers alone, as `tandemrl.kernels.dense` describes it."""
    starts = zip(network.offsets[::2], network.offsets[1::2], network.head, strict=False)
    return np.array([(weight, bias, *layer.weight.shape[:-3:-1]) for weight, bias, layer in starts])


def is_narrow(network: QNetwork) -> bool:
    return not network.torso and all(
        layer.weight.shape[-2:].numel() <= _MOST_WEIGHTS_IN_A_LAYER for layer in network.head
    )


def fuse(network: QNetwork) -> Fused | None:
    """By a fixed rule, never by a timing. These kernels beat bfloat16 too."""
    if not network.flat.is_cpu:
        return None
    if is_narrow(network):
        return FusedDense(network)
    kinds = [type(layer) for layer in network.torso]
    if kinds == [VolumeConv] and len(network.head[0].bias) <= _MOST_VOLUME_OUTPUTS and not network.head[1:]:
        return FusedVolume(network)
    return None
