import torch
from torch import Tensor

from tandemrl.optim.base import Optimizer
from tandemrl.settings import Decay, Positive

# On a CPU, the passes of a step run over this many weights at a time, which then stay in the cache.
_BLOCK = 40_960


class RMSProp(Optimizer):
    """Centred RMSProp as in DQN: `w -= lr * g / sqrt(v - m^2 + eps)`, with epsilon inside the root."""

    lr: Positive = 2.5e-4
    eps: Positive = 0.01 / 32**2
    decay: Decay = 0.95

    def initial_state(self, weights: Tensor) -> dict[str, Tensor]:
        return {"mean": torch.zeros_like(weights), "square": torch.zeros_like(weights)}

    def step(self, weights: Tensor, gradient: Tensor, state: dict[str, Tensor]) -> None:
        block = _BLOCK if weights.is_cpu else weights.shape[-1]
        tensors = weights, gradient, state["mean"], state["square"]
        for w, g, mean, square in zip(*(tensor.split(block, -1) for tensor in tensors), strict=True):
            mean.lerp_(g, 1 - self.decay)
            square.lerp_(g * g, 1 - self.decay)
            scale = torch.addcmul(square, mean, mean, value=-1).add_(self.eps).rsqrt_()
            w.addcmul_(g, scale, value=-self.lr)
