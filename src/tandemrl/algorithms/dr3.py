"""DR3 (Kumar et al., 2022)."""

from torch import Tensor

from tandemrl.algorithms.outputs import Outputs
from tandemrl.algorithms.rules import DQN
from tandemrl.replay import Batch
from tandemrl.settings import Size


class DR3(DQN):
    """DQN's loss, and `coefficient` times the dot product of the features of a state and of the next one.

    The gradient flows through both. A transition that terminates has no next state, and no such term.
    """

    coefficient: Size = 0.001

    needs_autograd = True
    pure = True

    def losses(self, batch: Batch, own: Outputs, active: Outputs, *, gamma: float) -> tuple[Tensor, None]:
        similarity = (own.features * own.next_features).sum(-1) * (batch.discount(1.0) > 0)
        td, _ = super().losses(batch, own, active, gamma=gamma)
        return td + self.coefficient * similarity, None
