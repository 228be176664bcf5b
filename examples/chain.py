"""A loss with state and a batch of its own: CHAIN (Tang and Berseth, 2024) holds back the churn of values."""

from tandemrl.algorithms import DQN
from tandemrl.losses import pick


class Chain(DQN):
    weight: float = 1.0

    extra_batches = 1

    def initial_state(self, learner):
        return {"previous": learner.tensors["online"], "latest": learner.tensors["online"]}

    def losses(self, batch, own, active, *, gamma):
        td, usable = super().losses(batch, own, active, gamma=gamma)
        (other,) = own.extra
        churn = pick(other.q - other.q_with(own.state["previous"]), other.batch.action)
        return td + self.weight * churn.square(), usable

    def after_update(self, learner, batch):
        learner.state["previous"].copy_(learner.state["latest"])
        learner.state["latest"].copy_(learner.tensors["online"])
