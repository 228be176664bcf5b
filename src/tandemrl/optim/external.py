"""Any `torch.optim` class as a learner's optimizer."""

import copy
from typing import Any

import torch
from torch import Tensor

from tandemrl.errors import ConfigError, describe
from tandemrl.optim.base import Optimizer, Rate, shrink
from tandemrl.settings import Size


class TorchOptimizer(Optimizer):
    """`kind(parameters, **arguments)`. Muon takes only matrices, so Adam at the same rate gets the rest.

    Before each step, all weights shrink by the learning rate times `decoupled_decay`.
    """

    kind: type[torch.optim.Optimizer]
    arguments: dict[str, Any] = {}  # noqa: RUF012
    decoupled_decay: Size = 0.0

    def check(self) -> None:
        """Take a step on made-up weights, so that a fault shows before training."""
        weights = [torch.ones(2, 2), torch.ones(2)]
        try:
            share = 1.0 if self.schedule == "constant" else torch.ones(())
            Running(self, weights).step([each.clone() for each in weights], share)
        except Exception as error:  # Constructors refuse their arguments in every way.
            raise ConfigError(
                f"The optimizer {self.kind.__name__} cannot step from dense gradients with {self.arguments}: "
                f"{describe(error)}. Correct its settings, or choose another."
            ) from error


class Running:
    """A `TorchOptimizer` at work on some weights, with its state."""

    def __init__(self, recipe: TorchOptimizer, weights: list[Tensor]) -> None:
        self._decay = recipe.decoupled_decay
        if issubclass(recipe.kind, torch.optim.Muon):
            self._weights = [each.flatten(1) if each.ndim > 1 else each for each in weights]
            muon = recipe.kind([each for each in self._weights if each.ndim == 2], **recipe.arguments)
            rest = [{"params": [each for each in self._weights if each.ndim < 2]}]
            self._optimizers = [muon, torch.optim.Adam(rest, lr=muon.defaults["lr"])]
        else:
            fuses = recipe.kind in (torch.optim.Adam, torch.optim.AdamW) and "foreach" not in recipe.arguments
            arguments = {"fused": True} | recipe.arguments if fuses else recipe.arguments
            self._weights, self._optimizers = weights, [recipe.kind(weights, **arguments)]
        groups = [group for optimizer in self._optimizers for group in optimizer.param_groups]
        self._first_rates: list[Any] = [group.get("lr") for group in groups]

    def step(self, gradients: list[Tensor], rate_share: Rate = 1.0) -> None:
        for weight, gradient in zip(self._weights, gradients, strict=True):
            weight.grad = gradient.view_as(weight)
        groups = [group for optimizer in self._optimizers for group in optimizer.param_groups]
        if isinstance(rate_share, Tensor):
            for group, first in zip(groups, self._first_rates, strict=True):
                group["lr"] = first * float(rate_share)
        if self._decay:
            shrink(self._weights, groups[0]["lr"], self._decay)
        for optimizer in self._optimizers:
            optimizer.step()

    def tensors(self) -> list[Tensor]:
        states = (state for optimizer in self._optimizers for state in optimizer.state.values())
        return [value for state in states for value in state.values() if isinstance(value, Tensor)]

    def state_dict(self) -> list[dict[str, Any]]:
        return copy.deepcopy([optimizer.state_dict() for optimizer in self._optimizers])

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        for optimizer, state in zip(self._optimizers, copy.deepcopy(states), strict=True):
            optimizer.load_state_dict(state)
