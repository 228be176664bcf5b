"""MinAtar's 3x3x3 convolution as the equal 2-D one, which is several times faster than `conv3d`."""

import torch
from torch import Tensor

from tandemrl.networks.layers import Layer


class VolumeConv(Layer):
    """A 3x3x3 convolution of an image as a one-channel volume, with SAME padding, and ReLU."""

    def __init__(self, outputs: int) -> None:
        super().__init__(outputs, 3, 3, 3, 1)

    def forward(self, images: Tensor) -> Tensor:
        """From [B, H, W, C] to [B, H, W, C * filters]."""
        channels = images.shape[-1]
        # reads[c, i, d]: at depth c, the filters' d-th slice lies on channel i.
        reads = torch.eye(channels + 2, dtype=self.weight.dtype, device=images.device)
        reads = reads[:, 1:-1].unfold(0, 3, 1)
        banded = (self.weight.mT * reads[:, None, None, None]).sum(-1).flatten(0, 1)
        return self.convolve(images, banded, self.bias.repeat(channels), padding=1)
