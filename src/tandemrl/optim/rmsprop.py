import numpy as np
import torch
from torch import Tensor

from tandemrl.kernels.elementwise import rmsprop
from tandemrl.optim.base import Optimizer
from tandemrl.settings import Decay, Positive


class RMSProp(Optimizer):
    """Centred RMSProp as in DQN: `w -= lr * g / sqrt(v - m^2 + eps)`, with epsilon inside the root."""

    lr: Positive = 2.5e-4
    eps: Positive = 0.01 / 32**2
    decay: Decay = 0.95

    def initial_state(self, weights: Tensor) -> dict[str, Tensor]:
        return {"mean": torch.zeros_like(weights), "square": torch.zeros_like(weights)}

    def step(self, weights: Tensor, gradient: Tensor, state: dict[str, Tensor]) -> None:
        mean, square = state["mean"], state["square"]
        if weights.is_cpu:
            rows = (np.atleast_2d(tensor.numpy()) for tensor in (weights, gradient, mean, square))
            rmsprop(*rows, np.array([self.lr, 1 - self.decay, self.eps], np.float32))
        else:
            self.plain_step(weights, gradient, mean, square)

    def plain_step(self, weights: Tensor, gradient: Tensor, mean: Tensor, square: Tensor) -> None:
        mean.lerp_(gradient, 1 - self.decay)
        square.lerp_(gradient * gradient, 1 - self.decay)
        variance = torch.addcmul(square, mean, mean, value=-1).clamp_(min=0)  # It can round below zero.
        weights.addcmul_(gradient, variance.add_(self.eps).rsqrt_(), value=-self.lr)
