from __future__ import annotations

from abc import abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

from torch import Tensor

from tandemrl.algorithms.outputs import Outputs
from tandemrl.losses import pick
from tandemrl.replay import Batch
from tandemrl.settings import Component

if TYPE_CHECKING:
    from tandemrl.tandem.learner import Learner


class Algorithm(Component):
    """A learning rule. It holds settings only: what changes belongs in `initial_state`."""

    # Further batches for each update, in `own.extra`.
    extra_batches: ClassVar[int] = 0
    # Whether the loss reads `own.features`, `own.next_features` or `own.network`.
    needs_autograd: ClassVar[bool] = False
    # The keys of `agent` that the rule never reads. Setting one for this learner alone is refused.
    ignores: ClassVar[tuple[str, ...]] = ()

    @property
    def implied_settings(self) -> dict[str, Any]:
        """The learner's other settings that are part of the method, as in `{"network.layer_norm": True}`."""
        return {}

    @property
    def outputs_per_action(self) -> int:
        return 1

    @property
    def active_outputs(self) -> tuple[str, ...]:
        """The names that the loss reads from `active`, such as "q". Only a passive learner can read any.

        A pure algorithm runs behind the active learner, and is given these outputs and no others.
        """
        return ()

    @property
    def reads_next_q(self) -> bool:
        """Whether the loss uses `own.next_q`, which can then share a pass with `own.q`. For speed only."""
        return False

    def extra_heads(self, actions: int) -> dict[str, int]:
        """The sizes of further linear outputs on the last hidden layer, which appear in `own.heads`."""
        return {}

    @property
    def separate_heads(self) -> bool:
        """Whether an `MLP` computes the extra heads with hidden layers of their own."""
        return False

    def initial_state(self, learner: Learner) -> dict[str, Tensor]:
        """Checkpointed tensors, which appear as `own.state` and `learner.state`. Change them in place."""
        return {}

    @abstractmethod
    def losses(
        self, batch: Batch, own: Outputs, active: Outputs, *, gamma: float
    ) -> tuple[Tensor, Tensor | None]:
        """The loss [B] of each transition, and which of them count (None: all).

        `active` has no gradient, and shows the active learner before its step on this batch.
        """

    def errors(self, batch: Batch, own: Outputs, *, gamma: float) -> Tensor:
        """The active learner's absolute errors [B], from which priorities are made."""
        return (batch.target(own.next_target_q.amax(-1), gamma) - pick(own.q, batch.action)).abs()

    def action_values(self, outputs: Tensor) -> Tensor:
        """[B, A] values from a network's outputs, which are [B, A, N] with N outputs for each action.

        Acting, bootstrapping, diagnostics and probes all use it.
        """
        return outputs if self.outputs_per_action == 1 else outputs.mean(-1)

    def scores(self, q: Tensor, heads: dict[str, Tensor]) -> Tensor:
        """The action rule: [B, A] numbers, of which the greedy action has the highest."""
        return q

    def after_update(self, learner: Learner, batch: Batch) -> None:
        """Runs after each step of the optimizer, without gradients. It may change the learner's tensors."""

    def overrides(self, method: str) -> bool:
        return getattr(type(self), method) is not getattr(Algorithm, method)
