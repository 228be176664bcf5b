"""What all optimizers share."""

import math
from abc import abstractmethod
from typing import Literal, Self

import torch
from pydantic import model_validator
from torch import Tensor

from tandemrl.errors import ConfigError
from tandemrl.settings import Component, Count, Fraction, Positive, Size

# A learning rate. One that follows a schedule is a tensor, so that a captured update can change it.
Rate = float | Tensor
State = dict[str, list[Tensor]]


class Optimizer(Component):
    """What applies to every optimizer.

    Attributes:
        clip_norm: Above 0, the greatest length of the whole gradient.
        schedule: How the learning rate falls, from the run's first step on.
        schedule_steps: The agent steps over which it falls. After them it stays where it is.
        schedule_end: The last learning rate, as a share of the first.
    """

    clip_norm: Size = 0.0
    schedule: Literal["constant", "linear", "cosine"] = "constant"
    schedule_steps: Count | None = None
    schedule_end: Fraction = 0.0

    @model_validator(mode="after")
    def _has_length(self) -> Self:
        if self.schedule != "constant" and self.schedule_steps is None:
            raise ConfigError(
                f"optimizer.schedule={self.schedule} has no length. Add optimizer.schedule_steps, in agent "
                "steps. It does not follow trainer.iterations, so that a run can be extended."
            )
        return self

    def rate_share(self, step: Tensor) -> Tensor:
        """The share of the first learning rate that a schedule leaves at that agent step."""
        progress = (step / (self.schedule_steps or 1)).clamp(max=1)
        left = 1 - progress if self.schedule == "linear" else (1 + (math.pi * progress).cos()) / 2
        return self.schedule_end + (1 - self.schedule_end) * left

    def initial_state(self, weights: Tensor) -> dict[str, Tensor]:
        return {}

    def clip(self, gradients: list[Tensor]) -> None:
        if self.clip_norm:
            norm = torch.stack(torch._foreach_norm(gradients)).norm()
            torch._foreach_mul_(gradients, (self.clip_norm / norm).clamp(max=1))


class Elementwise(Optimizer):
    """Each step first shrinks all weights by `lr * weight_decay` (Loshchilov and Hutter, 2019)."""

    lr: Positive
    weight_decay: Size = 0.0

    def step(
        self, weights: list[Tensor], gradients: list[Tensor], state: State, rate_share: Rate = 1.0
    ) -> None:
        """Change `weights` and `state` in place.

        All are contiguous. A state of the weights' shape comes in the same parts as they do; any other whole.
        """
        rate = self.lr * rate_share
        shrink(weights, rate, self.weight_decay)
        self._descend(weights, gradients, state, rate)

    @abstractmethod
    def _descend(self, weights: list[Tensor], gradients: list[Tensor], state: State, rate: Rate) -> None: ...


def shrink(weights: list[Tensor], rate: Rate, decay: float) -> None:
    """Decoupled weight decay."""
    if decay and isinstance(rate, Tensor):
        torch._foreach_mul_(weights, 1 - rate * decay)
    elif decay:
        torch._foreach_add_(weights, weights, alpha=-float(rate) * decay)
