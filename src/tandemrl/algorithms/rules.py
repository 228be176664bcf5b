"""The learning rules of the Tandem RL paper."""

from abc import abstractmethod

from torch import Tensor

from tandemrl import losses
from tandemrl.algorithms.base import Algorithm
from tandemrl.algorithms.outputs import Outputs
from tandemrl.replay import Batch
from tandemrl.settings import Loss, Positive, Quantiles, Targets


class TemporalDifference(Algorithm):
    """Regression on the reward and a value of the next state."""

    loss: Loss = "mse"

    @abstractmethod
    def bootstrap(self, batch: Batch, own: Outputs, active: Outputs) -> tuple[Tensor, Tensor, Tensor | None]:
        """The next state's values [B, A], the action whose value counts, and which transitions have one."""

    def losses(
        self, batch: Batch, own: Outputs, active: Outputs, *, gamma: float
    ) -> tuple[Tensor, Tensor | None]:
        next_q, next_action, usable = self.bootstrap(batch, own, active)
        target = batch.target(losses.pick(next_q, next_action), gamma)
        return losses.regression_loss(own.q, batch.action, target=target, kind=self.loss), usable

    def errors(self, batch: Batch, own: Outputs, *, gamma: float) -> Tensor:
        next_q, next_action, _ = self.bootstrap(batch, own, own)
        return (
            batch.target(losses.pick(next_q, next_action), gamma) - losses.pick(own.q, batch.action)
        ).abs()


class DQN(TemporalDifference):
    """Double or plain DQN. `targets` takes the next state's values, its action or both from the active."""

    double: bool = True
    targets: Targets = "own"

    pure = True

    @property
    def values_from_active(self) -> bool:
        return self.targets in ("active_values", "active_both")

    @property
    def policy_from_active(self) -> bool:
        return self.targets in ("active_policy", "active_both")

    @property
    def active_outputs(self) -> tuple[str, ...]:
        values = ("next_target_q",) if self.values_from_active else ()
        return (*values, "next_q" if self.double else "next_target_q") if self.policy_from_active else values

    @property
    def reads_next_q(self) -> bool:
        return self.double and not self.policy_from_active

    def bootstrap(self, batch: Batch, own: Outputs, active: Outputs) -> tuple[Tensor, Tensor, None]:
        values = active if self.values_from_active else own
        policy = active if self.policy_from_active else own
        return values.next_target_q, (policy.next_q if self.double else policy.next_target_q).argmax(-1), None


class Sarsa(TemporalDifference):
    """Bootstraps from the action that was taken next. Skips a transition that has none."""

    pure = True

    def bootstrap(self, batch: Batch, own: Outputs, active: Outputs) -> tuple[Tensor, Tensor, Tensor]:
        return own.next_target_q, *batch.next_action()


class MonteCarlo(Algorithm):
    """Regression on observed returns. Skips the episode that is still running."""

    ignores = ("target_period", "tau", "n_step")
    pure = True

    def losses(self, batch: Batch, own: Outputs, active: Outputs, *, gamma: float) -> tuple[Tensor, Tensor]:
        returns, known = batch.monte_carlo_return(gamma)
        return losses.regression_loss(
            own.q, batch.action, target=batch.scaled(returns), kind="half_mse"
        ), known


class Distillation(Algorithm):
    """Regression on the active learner's values of all actions."""

    ignores = ("discount", "target_period", "tau", "n_step")
    pure = True

    @property
    def active_outputs(self) -> tuple[str, ...]:
        return ("q",)

    def losses(self, batch: Batch, own: Outputs, active: Outputs, *, gamma: float) -> tuple[Tensor, None]:
        return losses.distillation_loss(own.q, teacher_q=active.q), None


class QRDQN(Algorithm):
    """QR-DQN (Dabney et al., 2018). Not double: the target network chooses the next action."""

    quantiles: Quantiles = 201
    kappa: Positive = 1.0

    pure = True

    @property
    def outputs_per_action(self) -> int:
        return self.quantiles

    def losses(self, batch: Batch, own: Outputs, active: Outputs, *, gamma: float) -> tuple[Tensor, None]:
        following = losses.pick_distribution(own.next_target, own.next_target_q.argmax(-1))
        target = batch.target(following, gamma)
        taken = losses.pick_distribution(own.online, batch.action)
        return losses.fused_quantile_loss(taken, target=target, kappa=self.kappa), None
