"""The paper's networks. `width` and `depth` always describe the hidden dense layers."""

import itertools
import math
from typing import ClassVar

import torch

from tandemrl.envs import Space
from tandemrl.errors import ConfigError
from tandemrl.networks.layers import Conv, Layer
from tandemrl.networks.network import QNetwork
from tandemrl.networks.volume import VolumeConv
from tandemrl.settings import Depth, Settings, Width

MAX_WEIGHTS = 500_000_000


class Architecture(Settings):
    """Unpadded convolutions, `depth` hidden layers of `width` units, then the outputs."""

    width: Width
    depth: Depth

    name: ClassVar[str]
    convolutions: ClassVar[tuple[tuple[int, int, int], ...]] = ()  # Filters, size, stride.
    smallest_image: ClassVar[int | None] = None  # None: it reads vectors.
    shared_bias: ClassVar[bool] = False
    initialise = staticmethod(Layer.xavier)

    def build(self, space: Space, *, outputs_per_action: int, seed: int) -> QNetwork:
        if not self.fits(space):
            needs = (
                f"images of at least {self.smallest_image} pixels a side"
                if self.smallest_image
                else "vectors"
            )
            raise ConfigError(
                f"network={self.name} reads {needs}, but this environment's observations have the shape "
                f"{space.shape}. Use network={default_for(space).name}, for both learners."
            )
        torso, features = self._torso(space.shape)
        sizes = [features, *[self.width] * self.depth, space.actions * outputs_per_action]
        if (weights := sum(a * b for a, b in itertools.pairwise(sizes))) > MAX_WEIGHTS:
            raise ConfigError(
                f"network={self.name} with network.width={self.width} and network.depth={self.depth} has "
                f"{weights:,} weights here; the limit is {MAX_WEIGHTS:,}. Choose a smaller network."
            )
        head = [Layer(outputs, inputs) for inputs, outputs in itertools.pairwise(sizes[:-1])]
        head.append(Layer(sizes[-1], sizes[-2], shared_bias=self.shared_bias and outputs_per_action == 1))
        generator = torch.Generator().manual_seed(seed)
        for layer in (*torso, *head):
            self.initialise(layer, generator)
        return QNetwork(torso, head, outputs_per_action=outputs_per_action)

    @classmethod
    def fits(cls, space: Space) -> bool:
        if cls.smallest_image is None:
            return len(space.shape) == 1
        return len(space.shape) == 3 and min(space.shape[:2]) >= cls.smallest_image

    def _torso(self, shape: tuple[int, ...]) -> tuple[list[Layer], int]:
        """The layers before the dense ones, and how many features they give."""
        layers: list[Layer] = []
        for filters, size, stride in self.convolutions:
            layers.append(Conv(shape[-1], filters, size=size, stride=stride))
            shape = (*((side - size) // stride + 1 for side in shape[:2]), filters)
        return layers, math.prod(shape)


class MLP(Architecture):
    width: Width = 512
    depth: Depth = 2

    name = "mlp"


class Nature(Architecture):
    """Mnih et al. (2015), with Double DQN's single output bias. Quantile outputs have a bias each."""

    width: Width = 512
    depth: Depth = 1

    name = "nature"
    convolutions = ((32, 8, 4), (64, 4, 2), (64, 3, 1))
    smallest_image = 36
    shared_bias = True
    initialise = staticmethod(Layer.fan_in_uniform)


class MinAtar2D(Architecture):
    """Young and Tian (2019)."""

    width: Width = 128
    depth: Depth = 1

    name = "minatar_2d"
    convolutions = ((16, 3, 1),)
    smallest_image = 3


class MinAtar3D(Architecture):
    """The Tandem RL paper's MinAtar network: 16 filters of 3x3x3 over the image as a volume."""

    width: Width = 128
    depth: Depth = 0

    name = "minatar"
    smallest_image = 1

    def _torso(self, shape: tuple[int, ...]) -> tuple[list[Layer], int]:
        return [VolumeConv(16)], 16 * math.prod(shape)


def default_for(space: Space) -> type[Architecture]:
    """The usual network for observations of this shape."""
    return next(kind for kind in (MLP, Nature, MinAtar2D, MinAtar3D) if kind.fits(space))
