"""The paper's networks. `width` and `depth` always describe the hidden dense layers."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

import torch

from tandemrl.envs import Space
from tandemrl.errors import ConfigError
from tandemrl.networks.layers import Conv, Dense, Layer
from tandemrl.networks.lstm import LSTM
from tandemrl.networks.network import QNetwork
from tandemrl.networks.readout import Readout
from tandemrl.networks.recurrent import RecurrentNetwork
from tandemrl.networks.volume import VolumeConv
from tandemrl.settings import Depth, Memory, Settings, Width

MAX_WEIGHTS = 500_000_000


class Blueprint(Settings):
    """A recipe for a network. If `dueling`, it gives a state's value and each action's advantage."""

    dueling: bool = False

    def resolved(self, space: Space) -> "Blueprint":
        """The recipe that this one stands for with these observations."""
        return self

    @abstractmethod
    def build(
        self, space: Space, *, outputs_per_action: int, seed: int, heads: Sequence[tuple[str, int]] = ()
    ) -> QNetwork: ...


class Architecture(Blueprint):
    """Unpadded convolutions, `depth` hidden layers of `width` units, then the outputs.

    If `dueling`, the value and the advantages each have a last hidden layer of their own.
    """

    width: Width
    depth: Depth
    layer_norm: bool = False

    name: ClassVar[str]
    convolutions: ClassVar[tuple[tuple[int, int, int], ...]] = ()  # Filters, size, stride.
    smallest_image: ClassVar[int | None] = None  # None: it reads vectors.
    shared_bias: ClassVar[bool] = False
    initialiser: ClassVar[str] = "xavier"

    def build(
        self, space: Space, *, outputs_per_action: int, seed: int, heads: Sequence[tuple[str, int]] = ()
    ) -> QNetwork:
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
        readout = Readout(space.actions, outputs_per_action, self.dueling, tuple(heads))
        torso, features = self._torso(space)
        widths = self._widths()
        streams = self.dueling and bool(widths)
        sizes = [features, *widths[:-1], *(width * (1 + streams) for width in widths[-1:]), readout.size]
        self._check_size(sum(a * b for a, b in itertools.pairwise(sizes)))
        kind = Dense if self.layer_norm else Layer
        head = [kind(outputs, inputs) for inputs, outputs in itertools.pairwise(sizes[:-1])]
        head.append(Layer(sizes[-1], sizes[-2], shared_bias=self.shared_bias and readout.plain))
        generator = torch.Generator().manual_seed(seed)
        for layer in (*torso, *head):
            getattr(layer, self.initialiser)(generator)
        if streams:
            readout.separate_streams(head[-1].weight.detach())
        if self.layer_norm:
            torso, head = [*torso, *head[:-1]], head[-1:]
            self._normalise(torso)
        recurrent = any(isinstance(layer, LSTM) for layer in torso)
        return (RecurrentNetwork if recurrent else QNetwork)(torso, head, readout, streams=streams)

    def _widths(self) -> list[int]:
        """Of the hidden dense layers after the torso."""
        return [self.width] * self.depth

    def _check_size(self, weights: int) -> None:
        if weights > MAX_WEIGHTS:
            raise ConfigError(
                f"network={self.name} with network.width={self.width} and network.depth={self.depth} has "
                f"{weights:,} weights here; the limit is {MAX_WEIGHTS:,}. Choose a smaller network."
            )

    def _normalise(self, layers: Sequence[Layer]) -> None:
        if not layers:
            raise ConfigError(
                "network.layer_norm=true has no hidden layer to normalise with network.depth=0. Remove one."
            )
        for layer in layers:
            if not isinstance(layer, LSTM):
                layer.normalise()

    @classmethod
    def fits(cls, space: Space) -> bool:
        if cls.smallest_image is None:
            return len(space.shape) == 1
        return len(space.shape) == 3 and min(space.shape[:2]) >= cls.smallest_image

    def _torso(self, space: Space) -> tuple[list[Layer], int]:
        """The layers before the dense ones, and how many features they give."""
        layers: list[Layer] = []
        shape = space.shape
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
    initialiser = "fan_in_uniform"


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

    def _torso(self, space: Space) -> tuple[list[Layer], int]:
        return [VolumeConv(16)], 16 * math.prod(space.shape)


class R2D2(Architecture):
    """Kapturowski et al. (2019): the observation's usual convolutions, `depth` layers of `width`, an LSTM
    of `memory` units, and one more layer of `width`.
    """

    width: Width = 512
    depth: Depth = 1
    memory: Memory = 512
    dueling: bool = True

    name = "r2d2"

    @classmethod
    def fits(cls, space: Space) -> bool:
        return True

    def _torso(self, space: Space) -> tuple[list[Layer], int]:
        layers, features = default_for(space)(width=self.width, depth=self.depth)._torso(space)
        sizes = [features, *[self.width] * self.depth]
        self._check_size(sum(a * b for a, b in itertools.pairwise([*sizes, 4 * self.memory])))
        layers += [Dense(outputs, inputs) for inputs, outputs in itertools.pairwise(sizes)]
        return [*layers, LSTM(sizes[-1] + space.actions + 1, self.memory)], self.memory

    def _widths(self) -> list[int]:
        return [self.width]


def default_for(space: Space) -> type[Architecture]:
    """The usual network for observations of this shape."""
    return next(kind for kind in (MLP, Nature, MinAtar2D, MinAtar3D) if kind.fits(space))


class Auto(Blueprint):
    """The usual network for the observations. A `width` or `depth` of None is that network's own."""

    width: Width | None = None
    depth: Depth | None = None
    layer_norm: bool = False

    def resolved(self, space: Space) -> Blueprint:
        return default_for(space)(**self.model_dump(exclude_none=True))

    def build(
        self, space: Space, *, outputs_per_action: int, seed: int, heads: Sequence[tuple[str, int]] = ()
    ) -> QNetwork:
        return self.resolved(space).build(
            space, outputs_per_action=outputs_per_action, seed=seed, heads=heads
        )
