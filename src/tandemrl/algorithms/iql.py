"""Implicit Q-learning (Kostrikov et al., 2022)."""

import torch
from torch import Tensor

from tandemrl.algorithms.base import Algorithm
from tandemrl.algorithms.outputs import Outputs
from tandemrl.losses import pick, regression_loss
from tandemrl.replay import Batch
from tandemrl.settings import Decay, Loss, Size

_LARGEST_WEIGHT = 100.0


class IQL(Algorithm):
    """It never values an action that the data lacks.

    A head `V` learns an `expectile` of the target network's values of the actions taken, and `Q` bootstraps
    from `V`. The agent acts by a policy head, which imitates the data with weights `exp(beta * (Q - V))`.
    """

    loss: Loss = "mse"
    expectile: Decay = 0.7
    beta: Size = 3.0

    pure = True

    def extra_heads(self, actions: int) -> dict[str, int]:
        return {"value": 1, "policy": actions}

    def scores(self, q: Tensor, heads: dict[str, Tensor]) -> Tensor:
        return heads["policy"]

    def losses(self, batch: Batch, own: Outputs, active: Outputs, *, gamma: float) -> tuple[Tensor, None]:
        advantage = pick(own.target_q, batch.action) - own.heads["value"].squeeze(-1)
        value_loss = torch.where(advantage < 0, 1 - self.expectile, self.expectile) * advantage.square()
        target = batch.target(own.next_heads["value"].squeeze(-1), gamma)
        q_loss = regression_loss(own.q, batch.action, target=target, kind=self.loss)
        weight = (self.beta * advantage.detach()).exp().clamp(max=_LARGEST_WEIGHT)
        policy_loss = -weight * pick(own.heads["policy"].log_softmax(-1), batch.action)
        return q_loss + value_loss + policy_loss, None
