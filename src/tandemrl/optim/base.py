from abc import abstractmethod

import torch
from torch import Tensor

from tandemrl.settings import Positive, Settings, Size


class Optimizer(Settings):
    """Above 0, `clip_norm` limits the length of the whole gradient."""

    clip_norm: Size = 0.0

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

    def step(self, weights: list[Tensor], gradients: list[Tensor], state: dict[str, list[Tensor]]) -> None:
        """Change `weights` and `state` in place.

        All are contiguous. A state of the weights' shape comes in the same parts as they do; any other whole.
        """
        if self.weight_decay:
            torch._foreach_add_(weights, weights, alpha=-self.lr * self.weight_decay)
        self._descend(weights, gradients, state)

    @abstractmethod
    def _descend(
        self, weights: list[Tensor], gradients: list[Tensor], state: dict[str, list[Tensor]]
    ) -> None: ...
