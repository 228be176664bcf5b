"""torch's layers, each with its activation. Images and convolutions' weights lie channels last."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from tandemrl.networks.products import linear

# Smaller layers gain nothing from bfloat16, and a vector observation would lose digits in it.
_MIXED_PRECISION_INPUTS = 128


class Part(nn.Module):
    """What a network counts as one layer. Its tensors are views of the learner's flat weights."""

    @property
    def suits_bf16(self) -> bool:
        """Whether mixed precision computes it in bfloat16."""
        return False

    def learned(self) -> list[Tensor]:
        return list(self.parameters())

    def held(self) -> list[Tensor]:
        """State that is saved and copied with the weights, but takes no gradient."""
        return []

    def as_stored(self, tensor: Tensor) -> Tensor:
        """One of its tensors, or a gradient, with the axes in the order that the flat weights have."""
        return tensor

    def bind(self, views: Iterator[Tensor], *, learns: bool) -> None:
        """Replace `learned`, then `held`, by the next of `views`."""
        for module in self.modules():
            for name, old in list(module.named_parameters(recurse=False)):
                view = next(views)
                module.register_parameter(name, nn.Parameter(self._as_used(view, old), learns))

    def _as_used(self, view: Tensor, like: Tensor) -> Tensor:
        return view


class LayerNorm(nn.LayerNorm):
    """Over all of a layer's outputs (Ba et al., 2016), with a gain and a shift for each unit or filter."""

    def forward(self, sums: Tensor) -> Tensor:
        flat = sums.flatten(1)
        places = flat.shape[1] // len(self.weight)
        gain, shift = (each.repeat(places) if places > 1 else each for each in (self.weight, self.bias))
        return nn.functional.layer_norm(flat, flat.shape[1:], gain, shift, self.eps).view(sums.shape)


class Layer(Part):
    """What dense and convolutional layers share. A `norm` comes before the ReLU."""

    weight: Tensor
    norm: LayerNorm | None

    def reset_parameters(self) -> None:
        """In place of torch's, which draws from the global generator. An initialiser below follows."""
        self.norm = None

    @property
    def suits_bf16(self) -> bool:
        large = self.weight.ndim > 2 or self.weight.shape[-1] >= _MIXED_PRECISION_INPUTS
        return large and self.norm is None

    def normalise(self) -> None:
        self.norm = LayerNorm(len(self.weight))

    def activate(self, sums: Tensor) -> Tensor:
        return sums.relu_() if self.norm is None else self.norm(sums).relu()

    @torch.no_grad()
    def xavier(self, generator: torch.Generator) -> None:
        """Uniform weights of variance 2 / (fan in + fan out), and zero biases."""
        weight, bias = self.learned()[:2]
        outputs, inputs, *kernel = weight.shape
        self._fill(weight, math.sqrt(6 / (math.prod(kernel) * (inputs + outputs))), generator)
        bias.zero_()

    @torch.no_grad()
    def fan_in_uniform(self, generator: torch.Generator) -> None:
        """Weights and biases uniform within 1 / sqrt(fan in), as in the first DQN."""
        for tensor in self.learned()[:2]:
            self._fill(tensor, self.weight[0].numel() ** -0.5, generator)

    def _fill(self, tensor: Tensor, bound: float, generator: torch.Generator) -> None:
        stored = self.as_stored(tensor)
        stored.copy_(torch.empty(stored.shape).uniform_(-bound, bound, generator=generator))


class Dense(Layer, nn.Linear):
    """A hidden dense layer and its ReLU. It flattens its input."""

    def forward(self, inputs: Tensor) -> Tensor:
        if self.norm is None:
            return self._sums(inputs, relu=True)
        return self.activate(self._sums(inputs))

    def _sums(self, inputs: Tensor, *, relu: bool = False) -> Tensor:
        weight, bias = self.weight, self.bias
        each = bias if bias.shape[0] == self.out_features else bias.expand(self.out_features)
        return linear(inputs.flatten(1).to(weight.dtype), weight, each, relu=relu)


class Output(Dense):
    """The last layer, which has no activation. With `shared_bias`, all outputs have one bias."""

    def __init__(self, inputs: int, outputs: int, *, shared_bias: bool = False) -> None:
        super().__init__(inputs, outputs)
        if shared_bias:
            self.bias = nn.Parameter(torch.empty(1))

    @property
    def suits_bf16(self) -> bool:
        return False

    def forward(self, inputs: Tensor) -> Tensor:
        return self._sums(inputs)


class _Convolution(Layer):
    def as_stored(self, tensor: Tensor) -> Tensor:
        return tensor.movedim(1, -1) if tensor.ndim > 1 else tensor

    def _as_used(self, view: Tensor, like: Tensor) -> Tensor:
        return view.movedim(-1, 1) if like.ndim > 1 else view

    def _convolve(self, images: Tensor, weight: Tensor, bias: Tensor, stride: int, padding: int) -> Tensor:
        maps = torch.conv2d(images.to(weight.dtype).permute(0, 3, 1, 2), weight, bias, stride, padding)
        if self.norm is None:  # In place on a view, the ReLU would cost autograd a copy.
            return self.activate(maps).permute(0, 2, 3, 1)
        return self.activate(maps.permute(0, 2, 3, 1))


class Conv(_Convolution, nn.Conv2d):
    """An unpadded 2-D convolution and its ReLU."""

    bias: Tensor

    def forward(self, images: Tensor) -> Tensor:
        return self._convolve(images, self.weight, self.bias, self.stride[0], 0)


class VolumeConv(_Convolution, nn.Conv3d):
    """A padded 3x3x3 convolution of an image as a one-channel volume, and its ReLU.

    It is computed as the equal 2-D convolution, which is several times faster than `conv3d`.
    """

    bias: Tensor

    def __init__(self, filters: int) -> None:
        super().__init__(1, filters, 3, padding=1)

    def forward(self, images: Tensor) -> Tensor:
        """From [B, H, W, C] to [B, H, W, C * filters]."""
        channels, filters = images.shape[-1], self.as_stored(self.weight)
        # reads[c, i, d]: at depth c, the filters' d-th slice lies on channel i.
        reads = torch.eye(channels + 2, dtype=filters.dtype, device=images.device)[:, 1:-1].unfold(0, 3, 1)
        banded = (filters.mT * reads[:, None, None, None]).sum(-1).flatten(0, 1)
        return self._convolve(images, banded.permute(0, 3, 1, 2), self.bias.repeat(channels), 1, 1)
