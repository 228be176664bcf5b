"""Wide dense networks on a CPU, whose time goes to matrix products and to fetching their weights."""

import torch
from torch import Tensor

from tandemrl.networks import QNetwork, dense
from tandemrl.passes.plain import Passes
from tandemrl.replay import Batch


class WidePasses(Passes):
    """Reads the online weights once for both observations, and lays out the target's once per copy."""

    @staticmethod
    def suits(network: QNetwork) -> bool:
        return not network.torso

    def __init__(self, online: QNetwork, target: QNetwork, *, mixed_precision: bool) -> None:
        super().__init__(online, target, mixed_precision=mixed_precision)
        self._weights = {
            name: [p.detach() for p in each.parameters()] for name, each in self.networks.items()
        }
        self._needed = [False, *(parameter.requires_grad for parameter in self._network.parameters())]
        self._packed: list[Tensor] = []

    def online(self, inputs: Tensor) -> Tensor:
        values = dense.activations(inputs, self._weights["online"])
        return self._learning(values) if torch.is_grad_enabled() else self._network.by_action(values[-1])

    def target(self, inputs: Tensor) -> Tensor:
        self._packed = self._packed or dense.packed(self._weights["target"], len(inputs))
        return self._network.by_action(dense.activations(inputs, self._packed)[-1])

    def online_on_both(self, batch: Batch) -> dict[str, Tensor]:
        size = len(batch.observation)
        values = dense.activations(batch.both_observations.flatten(0, 1), self._weights["online"])
        following = self._network.by_action(values[-1][size:])
        return {"online": self._learning([each[:size] for each in values]), "next_online": following}

    def gradients(self, loss: Tensor) -> list[Tensor]:
        (gradient,) = torch.autograd.grad(loss, self._outputs)
        found = dense.gradients(gradient, self._inputs, self._weights["online"], self._needed)
        return [each.float().contiguous() for each in found if each is not None]

    def changed(self, name: str) -> None:
        super().changed(name)
        if name == "target":
            self._packed = []

    def _learning(self, values: list[Tensor]) -> Tensor:
        self._inputs, self._outputs = values[:-1], values[-1].detach().requires_grad_()
        return self._network.by_action(self._outputs)
