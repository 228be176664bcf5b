"""Layers: a weight whose first dimension is the outputs, and a bias. Images are channels-last."""

import math

import torch
from torch import Tensor, nn


class Layer(nn.Module):
    """The parameters of a dense layer, and the base of the others."""

    def __init__(self, *shape: int, shared_bias: bool = False) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(shape))
        self.bias = nn.Parameter(torch.empty(1 if shared_bias else shape[0]))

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


class Conv(Layer):
    """An unpadded 2-D convolution and ReLU."""

    def __init__(self, inputs: int, outputs: int, *, size: int, stride: int) -> None:
        super().__init__(outputs, size, size, inputs)
        self.stride = stride

    def forward(self, images: Tensor) -> Tensor:
        return convolve(images, self.weight, self.bias, stride=self.stride)


def convolve(images: Tensor, weight: Tensor, bias: Tensor, *, stride: int = 1, padding: int = 0) -> Tensor:
    """With ReLU."""
    maps = torch.conv2d(images.permute(0, 3, 1, 2), weight.permute(0, 3, 1, 2), bias, stride, padding)
    return maps.relu_().permute(0, 2, 3, 1)
