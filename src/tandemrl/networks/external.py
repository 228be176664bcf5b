"""Any `torch.nn.Module` as a Q-network."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from tandemrl.envs import Space
from tandemrl.errors import ConfigError, describe
from tandemrl.networks.architectures import Blueprint
from tandemrl.networks.layers import Part
from tandemrl.networks.network import QNetwork
from tandemrl.networks.readout import Readout


class TorchNetwork(Blueprint):
    """`module(shape, outputs, **arguments)` maps [B, *shape] observations to [B, outputs].

    It is in training mode only in the pass that takes a gradient.
    """

    module: Callable[..., nn.Module]
    arguments: dict[str, Any] = {}  # noqa: RUF012

    def _build(self, space: Space, readout: Readout, seed: int, separate_heads: bool) -> QNetwork:
        name = f"The network {getattr(self.module, '__name__', self.module)}"
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            torch.default_generator.manual_seed(seed)
            try:
                whole = _Whole(self.module(space.shape, readout.size, **self.arguments))
                shape = tuple(whole.forward(torch.zeros(2, *space.shape)).shape)
            except Exception as error:  # Constructors refuse their arguments in every way.
                raise ConfigError(
                    f"{name} fails with the arguments ({space.shape}, {readout.size}, {self.arguments}): "
                    f"{describe(error)}. Correct it, or its settings."
                ) from error
        if shape != (2, readout.size):
            raise ConfigError(f"{name} gives {shape} for 2 observations. It must give (2, {readout.size}).")
        return _ModuleNetwork([whole], readout)


class _Whole(Part):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, inputs: Tensor) -> Tensor:
        if self.module.training != torch.is_grad_enabled():
            self.module.train(torch.is_grad_enabled())
        return self.module(inputs)

    def learned(self) -> list[Tensor]:
        return [each for each in self.parameters() if each.requires_grad]

    def held(self) -> list[Tensor]:
        frozen = (each for each in self.parameters() if not each.requires_grad)
        return [*frozen, *(each for each in self.buffers() if each.is_floating_point())]

    def bind(self, views: Iterator[Tensor], *, learns: bool) -> None:
        """In place, since the module may hold a parameter in several places."""
        parts = list(views)
        self.module.to(parts[0].device)
        for tensor, view in zip((*self.learned(), *self.held()), parts, strict=True):
            tensor.data = view.data


class _ModuleNetwork(QNetwork):
    has_layers = False

    def hidden(self, inputs: Tensor) -> list[Tensor]:
        """What each of its dense or convolutional layers but the first is given."""
        with self.watching() as seen:
            self.outputs(inputs)
        given = (x if isinstance(layer, nn.Linear) else x.movedim(1, -1) for layer, x in seen[1:])
        return [x.reshape(len(x), -1, x.shape[-1]) for x in given]
