import numpy as np
import torch
from torch import Tensor

from tandemrl.kernels.definitions import stands_in
from tandemrl.kernels.elementwise import rmsprop
from tandemrl.optim.base import Elementwise, Rate, State
from tandemrl.settings import Decay, Positive


class RMSProp(Elementwise):
    """Centred RMSProp as in DQN: `w -= lr * g / sqrt(v - m^2 + eps)`, with epsilon inside the root."""

    lr: Positive = 2.5e-4
    eps: Positive = 0.01 / 32**2
    decay: Decay = 0.95

    pure = True

    def initial_state(self, weights: Tensor) -> dict[str, Tensor]:
        return {"mean": torch.zeros_like(weights), "square": torch.zeros_like(weights)}

    def _descend(self, weights: list[Tensor], gradients: list[Tensor], state: State, rate: Rate) -> None:
        if not (weights[0].is_cpu and stands_in("rmsprop")):
            self.plain_step(weights, gradients, state, rate)
            return
        settings = np.array([float(rate), 1 - self.decay, self.eps], np.float32)
        for part in zip(weights, gradients, state["mean"], state["square"], strict=True):
            rmsprop(*(tensor.view(-1).numpy() for tensor in part), settings)

    def plain_step(self, weights: list[Tensor], gradients: list[Tensor], state: State, rate: Rate) -> None:
        mean, square = state["mean"], state["square"]
        torch._foreach_lerp_(mean, gradients, 1 - self.decay)
        torch._foreach_lerp_(square, torch._foreach_mul(gradients, gradients), 1 - self.decay)
        scale = torch._foreach_addcmul(square, mean, mean, -1)
        torch._foreach_clamp_min_(scale, 0)  # A variance can round below zero.
        torch._foreach_add_(scale, self.eps)
        torch._foreach_sqrt_(scale)
        torch._foreach_addcdiv_(weights, torch._foreach_mul(gradients, rate), scale, -1)
