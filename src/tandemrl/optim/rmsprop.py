import numpy as np
import torch
from torch import Tensor

from tandemrl.kernels.elementwise import rmsprop
from tandemrl.optim.base import Elementwise
from tandemrl.settings import Decay, Positive


class RMSProp(Elementwise):
    """Centred RMSProp as in DQN: `w -= lr * g / sqrt(v - m^2 + eps)`, with epsilon inside the root."""

    lr: Positive = 2.5e-4
    eps: Positive = 0.01 / 32**2
    decay: Decay = 0.95

    def initial_state(self, weights: Tensor) -> dict[str, Tensor]:
        return {"mean": torch.zeros_like(weights), "square": torch.zeros_like(weights)}

    def _descend(
        self, weights: list[Tensor], gradients: list[Tensor], state: dict[str, list[Tensor]]
    ) -> None:
        if not weights[0].is_cpu:
            self.plain_step(weights, gradients, state)
            return
        settings = np.array([self.lr, 1 - self.decay, self.eps], np.float32)
        for part in zip(weights, gradients, state["mean"], state["square"], strict=True):
            rmsprop(*(tensor.view(-1).numpy() for tensor in part), settings)

    def plain_step(
        self, weights: list[Tensor], gradients: list[Tensor], state: dict[str, list[Tensor]]
    ) -> None:
        mean, square = state["mean"], state["square"]
        torch._foreach_lerp_(mean, gradients, 1 - self.decay)
        torch._foreach_lerp_(square, torch._foreach_mul(gradients, gradients), 1 - self.decay)
        scale = torch._foreach_addcmul(square, mean, mean, -1)
        torch._foreach_clamp_min_(scale, 0)  # A variance can round below zero.
        torch._foreach_add_(scale, self.eps)
        torch._foreach_sqrt_(scale)
        torch._foreach_addcdiv_(weights, gradients, scale, -self.lr)
