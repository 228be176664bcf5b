"""Layers: a weight whose first dimension is the outputs, and a bias. Images are channels-last."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from tandemrl.networks.dense import dense

# Smaller layers gain nothing from bfloat16, and a vector observation would lose digits in it.
_MIXED_PRECISION_INPUTS = 128


class Part(nn.Module):
    """What a network counts as one layer."""

    @property
    def suits_bf16(self) -> bool:
        """Whether mixed precision computes it in bfloat16."""
        return False

    def learned(self) -> list[Tensor]:
        return list(self.parameters())

    def held(self) -> list[Tensor]:
        """State that is saved and copied with the weights, but takes no gradient."""
        return []

    def bind(self, views: Iterator[Tensor], *, learns: bool) -> None:
        """Replace `learned`, then `held`, by the next of `views`."""
        for name, _ in list(self.named_parameters()):
            setattr(self, name, nn.Parameter(next(views), learns))


class Layer(Part):
    """The parameters of a dense layer, and the base of the others."""

    def __init__(self, *shape: int, shared_bias: bool = False) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(shape))
        self.bias = nn.Parameter(torch.empty(1 if shared_bias else shape[0]))
        self.normalised = False

    @property
    def suits_bf16(self) -> bool:
        large = self.weight.ndim > 2 or self.weight.shape[-1] >= _MIXED_PRECISION_INPUTS
        return large and not self.normalised

    def normalise(self) -> None:
        """Layer normalisation (Ba et al., 2016) before the ReLU, with a gain and a shift for each unit."""
        self.normalised = True
        self.gain = nn.Parameter(torch.ones(len(self.weight)))
        self.shift = nn.Parameter(torch.zeros(len(self.weight)))

    def activate(self, sums: Tensor) -> Tensor:
        """Normalisation and ReLU of [B, ..., units]."""
        flat = sums.flatten(1)
        places = flat.shape[1] // len(self.gain)
        gain, shift = [each.repeat(places) if places > 1 else each for each in (self.gain, self.shift)]
        return nn.functional.layer_norm(flat, flat.shape[1:], gain, shift).relu_().view(sums.shape)

    def convolve(
        self, images: Tensor, weight: Tensor, bias: Tensor, *, stride: int = 1, padding: int = 0
    ) -> Tensor:
        """With the activation."""
        images = images.to(weight.dtype).permute(0, 3, 1, 2)
        maps = torch.conv2d(images, weight.permute(0, 3, 1, 2), bias, stride, padding)
        if self.normalised:
            return self.activate(maps.permute(0, 2, 3, 1))
        return maps.relu_().permute(0, 2, 3, 1)

    @torch.no_grad()
    def xavier(self, generator: torch.Generator) -> None:
        """Uniform weights of variance 2 / (fan in + fan out), and zero biases."""
        outputs, *kernel, inputs = self.weight.shape
        bound = math.sqrt(6 / (math.prod(kernel) * (inputs + outputs)))
        self.weight.uniform_(-bound, bound, generator=generator)
        self.bias.zero_()

    @torch.no_grad()
    def fan_in_uniform(self, generator: torch.Generator) -> None:
        """Weights and biases uniform within 1 / sqrt(fan in), as in the first DQN."""
        bound = self.weight[0].numel() ** -0.5
        self.weight.uniform_(-bound, bound, generator=generator)
        self.bias.uniform_(-bound, bound, generator=generator)


class Dense(Layer):
    """A hidden dense layer and ReLU, where it cannot be part of a plain stack."""

    def forward(self, inputs: Tensor) -> Tensor:
        sums = dense(inputs.flatten(1), (self.weight, self.bias))
        return self.activate(sums) if self.normalised else sums.relu()


class Conv(Layer):
    """An unpadded 2-D convolution and ReLU."""

    def __init__(self, inputs: int, outputs: int, *, size: int, stride: int) -> None:
        super().__init__(outputs, size, size, inputs)
        self.stride = stride

    def forward(self, images: Tensor) -> Tensor:
        return self.convolve(images, self.weight, self.bias, stride=self.stride)
