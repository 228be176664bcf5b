"""The paper's networks. `width` and `depth` always describe the hidden dense layers."""

import itertools
import math
from collections.abc import Sequence
from typing import ClassVar

import torch

from tandemrl.envs import Space
from tandemrl.errors import ConfigError
from tandemrl.networks.layers import Conv, Dense, Layer, Output, VolumeConv
from tandemrl.networks.lstm import LSTM
from tandemrl.networks.network import QNetwork
from tandemrl.networks.readout import Readout
from tandemrl.networks.recurrent import RecurrentNetwork
from tandemrl.settings import Component, Depth, Memory, Width
from tandemrl.utils.runtime import host_memory

MAX_WEIGHTS = 500_000_000
# Online and target weights, the gradient, and the optimizer's two moments.
_BYTES_A_WEIGHT = 20


class Blueprint(Component):
    """A recipe for a network. If `dueling`, it gives a state's value and each action's advantage."""

    dueling: bool = False

    def resolved(self, space: Space) -> "Blueprint":
        """The recipe that this one stands for with these observations."""
        return self

    def build(
        self,
        space: Space,
        *,
        outputs_per_action: int,
        seed: int,
        heads: Sequence[tuple[str, int]] = (),
        separate_heads: bool = False,
    ) -> QNetwork:
        """`heads` are the names and sizes of further outputs. An `MLP` can give them a separate network."""
        readout = Readout(space.actions, outputs_per_action, self.dueling, tuple(heads))
        return self.resolved(space)._build(space, readout, seed, separate_heads)

    def _build(self, space: Space, readout: Readout, seed: int, separate_heads: bool) -> QNetwork:
        raise NotImplementedError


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

    def _build(self, space: Space, readout: Readout, seed: int, separate_heads: bool) -> QNetwork:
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
        torso, features = self._torso(space)
        widths, generator = self._widths(), torch.Generator().manual_seed(seed)
        streams, separate = self.dueling and bool(widths), separate_heads and isinstance(self, MLP)
        hidden = [*widths[:-1], 2 * widths[-1]] if streams else widths
        outputs = readout.valued if separate else readout.size
        layers = [*torso, *self._dense([features, *hidden, outputs], self.shared_bias and readout.plain)]
        head_layers = self._dense([features, *widths, readout.size - outputs]) if separate else []
        for layer in (*layers, *head_layers):
            getattr(layer, self.initialiser)(generator)
        if streams:
            readout.separate_streams(layers[-1].weight.detach())
        if self.layer_norm:
            self._normalise([*layers[:-1], *head_layers[:-1]])
        kind = RecurrentNetwork if any(isinstance(layer, LSTM) for layer in torso) else QNetwork
        return kind(layers, readout, streams=streams, head_layers=head_layers)

    def _dense(self, sizes: Sequence[int], shared_bias: bool = False) -> list[Layer]:
        """Hidden layers, then an output layer, from `sizes[0]` inputs to `sizes[-1]` outputs."""
        self._check_size(sum(a * b for a, b in itertools.pairwise(sizes)))
        hidden = [Dense(inputs, outputs) for inputs, outputs in itertools.pairwise(sizes[:-1])]
        return [*hidden, Output(sizes[-2], sizes[-1], shared_bias=shared_bias)]

    def _widths(self) -> list[int]:
        """Of the hidden dense layers after the torso."""
        return [self.width] * self.depth

    def _check_size(self, weights: int) -> None:
        limit = min(MAX_WEIGHTS, host_memory() // _BYTES_A_WEIGHT)
        if weights > limit:
            cause = "" if limit == MAX_WEIGHTS else " with the memory that this process may use"
            raise ConfigError(
                f"network={self.name} with network.width={self.width} and network.depth={self.depth} has "
                f"{weights:,} weights here; the limit is {limit:,}{cause}. Choose a smaller network."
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
            layers.append(Conv(shape[-1], filters, size, stride))
            shape = (*((side - size) // stride + 1 for side in shape[:2]), filters)
        return layers, math.prod(shape)


class MLP(Architecture):
    width: Width = 512
    depth: Depth = 2

    name = "mlp"
    pure = True


class Nature(Architecture):
    """Mnih et al. (2015), with Double DQN's single output bias. Quantile outputs have a bias each."""

    width: Width = 512
    depth: Depth = 1

    name = "nature"
    pure = True
    convolutions = ((32, 8, 4), (64, 4, 2), (64, 3, 1))
    smallest_image = 36
    shared_bias = True
    initialiser = "fan_in_uniform"


class MinAtar2D(Architecture):
    """Young and Tian (2019)."""

    width: Width = 128
    depth: Depth = 1

    name = "minatar_2d"
    pure = True
    convolutions = ((16, 3, 1),)
    smallest_image = 3


class MinAtar3D(Architecture):
    """The Tandem RL paper's MinAtar network: 16 filters of 3x3x3 over the image as a volume."""

    width: Width = 128
    depth: Depth = 0

    name = "minatar"
    pure = True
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
    pure = True

    @classmethod
    def fits(cls, space: Space) -> bool:
        return True

    def _torso(self, space: Space) -> tuple[list[Layer], int]:
        layers, features = default_for(space)(width=self.width, depth=self.depth)._torso(space)
        sizes = [features, *[self.width] * self.depth]
        self._check_size(sum(a * b for a, b in itertools.pairwise([*sizes, 4 * self.memory])))
        layers += [Dense(inputs, outputs) for inputs, outputs in itertools.pairwise(sizes)]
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
