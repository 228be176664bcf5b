"""Rules from offline RL that may close the tandem gap."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Annotated

from pydantic import Field
from torch import Tensor

from tandemrl import losses
from tandemrl.algorithms import noise
from tandemrl.algorithms.base import Algorithm
from tandemrl.algorithms.outputs import Outputs
from tandemrl.algorithms.rules import DQN, TemporalDifference
from tandemrl.replay import Batch
from tandemrl.settings import Decay, Fraction, Heads, Loss, Positive, Real, Size

if TYPE_CHECKING:
    from tandemrl.tandem.learner import Learner

_LOGIT_PENALTY = 0.01


class CQL(DQN):
    """Conservative Q-learning (Kumar et al., 2020): DQN's loss, and `alpha * (log sum exp Q - Q(s, a))`."""

    alpha: Size = 1.0

    pure = True

    def losses(self, batch: Batch, own: Outputs, active: Outputs, *, gamma: float) -> tuple[Tensor, None]:
        td, _ = super().losses(batch, own, active, gamma=gamma)
        return td.add(losses.conservative_penalty(own.q, batch.action), alpha=self.alpha), None


class BCQ(TemporalDifference):
    """Discrete batch-constrained Q-learning (Fujimoto et al., 2019).

    A head imitates the data. Acting and bootstrapping choose only among the actions that it finds more
    than `threshold` times as likely as its likeliest. With `separate_imitation`, the head of an `MLP` is a
    network of its own, as in the authors' code for vector tasks.
    """

    threshold: Decay = 0.3
    separate_imitation: bool = False

    pure = True

    @property
    def separate_heads(self) -> bool:
        return self.separate_imitation

    @property
    def reads_next_q(self) -> bool:
        return True

    def extra_heads(self, actions: int) -> dict[str, int]:
        return {"imitation": actions}

    def scores(self, q: Tensor, heads: dict[str, Tensor]) -> Tensor:
        logits, least = heads["imitation"], math.log(self.threshold) if self.threshold else -math.inf
        return q.masked_fill(logits - logits.amax(-1, keepdim=True) <= least, -math.inf)

    def bootstrap(self, batch: Batch, own: Outputs, active: Outputs) -> tuple[Tensor, Tensor, None]:
        return own.next_target_q, self.scores(own.next_q, own.next_heads).argmax(-1), None

    def losses(self, batch: Batch, own: Outputs, active: Outputs, *, gamma: float) -> tuple[Tensor, None]:
        td, _ = super().losses(batch, own, active, gamma=gamma)
        return td + losses.imitation_loss(own.heads["imitation"], batch.action, penalty=_LOGIT_PENALTY), None


class Munchausen(Algorithm):
    """Munchausen DQN (Vieillard et al., 2020). With `pi = softmax(T / temperature)` of the target network,
    the reward gains `bonus * max(temperature * log pi(a | s), floor)`, and the next state has its soft value.
    """

    loss: Loss = "mse"
    bonus: Fraction = 0.9
    temperature: Positive = 0.03
    floor: Annotated[Real, Field(le=0)] = -1.0

    pure = True

    def losses(self, batch: Batch, own: Outputs, active: Outputs, *, gamma: float) -> tuple[Tensor, None]:
        here, following = batch.unscaled(own.target_q), batch.unscaled(own.next_target_q)
        log_policy = (losses.pick(here, batch.action) - self._soft_value(here)).clamp(self.floor, 0)
        target = batch.reward + self.bonus * log_policy + batch.discount(gamma) * self._soft_value(following)
        return losses.regression_loss(own.q, batch.action, target=batch.scaled(target), kind=self.loss), None

    def _soft_value(self, q: Tensor) -> Tensor:
        """`sum_a pi(a) * (q(a) - temperature * log pi(a))`."""
        return self.temperature * (q / self.temperature).logsumexp(-1)


class REM(Algorithm):
    """Random ensemble mixture (Agarwal et al., 2020): Q-learning on a convex combination of `heads`
    estimates, drawn anew for each batch. It acts on their mean.
    """

    loss: Loss = "mse"
    heads: Heads = 200

    pure = True

    @property
    def outputs_per_action(self) -> int:
        return self.heads

    def initial_state(self, learner: Learner) -> dict[str, Tensor]:
        return {"key": noise.new_key(learner.seed)}

    def losses(self, batch: Batch, own: Outputs, active: Outputs, *, gamma: float) -> tuple[Tensor, None]:
        shares = noise.uniform(own.state["key"], self.heads)
        shares = (shares / shares.sum(-1, keepdim=True))[..., None, None, :]
        q, following = (
            (each.view(*batch.action.shape, -1, self.heads) * shares).sum(-1)
            for each in (own.online, own.next_target)
        )
        target = batch.target(following.amax(-1), gamma)
        return losses.regression_loss(q, batch.action, target=target, kind=self.loss), None

    def after_update(self, learner: Learner, batch: Batch) -> None:
        learner.state["key"].add_(1)
