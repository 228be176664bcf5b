import torch
from torch import Tensor

from tandemrl.kernels.definitions import stands_in
from tandemrl.kernels.elementwise import adam
from tandemrl.optim.base import Elementwise, Rate, State
from tandemrl.settings import Decay, Positive


class Adam(Elementwise):
    """Adam (Kingma and Ba, 2015), with epsilon outside the root."""

    lr: Positive = 1e-3
    eps: Positive = 3.125e-4
    beta1: Decay = 0.9
    beta2: Decay = 0.999

    pure = True

    def initial_state(self, weights: Tensor) -> dict[str, Tensor]:
        zeros = torch.zeros_like
        return {"mean": zeros(weights), "square": zeros(weights), "count": weights.new_zeros(1)}

    def _descend(self, weights: list[Tensor], gradients: list[Tensor], state: State, rate: Rate) -> None:
        if not (weights[0].is_cpu and stands_in("adam")):
            self.plain_step(weights, gradients, state, rate)
            return
        counts, settings = state["count"][0].numpy(), self.kernel_settings(rate)
        counts += 1
        for part in zip(weights, gradients, state["mean"], state["square"], strict=True):
            adam(*(tensor.numpy().ravel() for tensor in part), counts.flat[0], settings)

    def kernel_settings(self, rate: Rate) -> tuple[float, float, float, float]:
        return float(rate), self.beta1, self.beta2, self.eps

    def plain_step(self, weights: list[Tensor], gradients: list[Tensor], state: State, rate: Rate) -> None:
        count = state["count"][0].add_(1).view(-1)[0]  # Stacked seeds are in lockstep.
        # The kernel of `torch.optim.Adam(fused=True)`, whose wrapper costs more than a small network's step.
        torch._fused_adam_(
            weights,
            gradients,
            state["mean"],
            state["square"],
            [],
            [count] * len(weights),
            lr=rate,
            beta1=self.beta1,
            beta2=self.beta2,
            eps=self.eps,
            weight_decay=0.0,
            amsgrad=False,
            maximize=False,
        )
