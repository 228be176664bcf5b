"""MinAtar's 3x3x3 convolution as a matrix product, which is several times faster than `conv3d`."""

import torch
from torch import Tensor
from torch.nn import functional

from tandemrl.networks.layers import Layer


def volume_patches(images: Tensor) -> Tensor:
    """[B, 27, H * W * C]: each voxel's neighbourhood in `images` [B, H, W, C], zero outside.

    It has no parameters, so one result serves every network that reads a batch.
    """
    batch, height, width, channels = images.shape
    patches = functional.pad(images, (1, 1))
    # One axis at a time, so that all copies but the first and smallest move long runs of memory.
    patches = (
        patches.unfold(3, channels, 1).permute(0, 3, 1, 2, 4).reshape(batch, 3, height, width * channels)
    )
    patches = functional.pad(patches, (channels, channels, 1, 1)).contiguous()
    row = (width + 2) * channels
    shape = (batch, 3, 3, 3, height, width * channels)
    strides = (patches.stride(0), row, channels, patches.stride(1), row, 1)
    return patches.as_strided(shape, strides).reshape(batch, 27, -1)


class VolumeConv(Layer):
    """A 3x3x3 convolution of a one-channel volume, with SAME padding, and ReLU. Reads `volume_patches`."""

    def __init__(self, outputs: int) -> None:
        super().__init__(outputs, 3, 3, 3, 1)

    def forward(self, patches: Tensor) -> Tensor:
        weight = self.weight.view(-1, 27).to(patches.dtype).expand(len(patches), -1, -1)
        return torch.baddbmm(self.bias.to(patches.dtype).unsqueeze(-1), weight, patches).relu_()
