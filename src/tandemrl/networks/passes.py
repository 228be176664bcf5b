"""Passes through the networks' own `forward` and torch's autograd, for any network on any device."""

import copy

import torch
from torch import Tensor

from tandemrl.networks import QNetwork
from tandemrl.replay import Batch


class Passes:
    """In mixed precision, they run on bfloat16 copies of the weights, which `changed` keeps up to date."""

    name = "torch"

    def __init__(self, online: QNetwork, target: QNetwork, *, mixed_precision: bool) -> None:
        self.networks = {"online": online, "target": target}
        self.bf16: dict[str, Tensor] = {}
        self._spare: QNetwork | None = None
        if mixed_precision and any(part.suits_bf16 for part in online.parts):
            for name, network in (("online", online), ("target", target)):
                self.bf16[name] = network.flat.bfloat16()
                shared = {id(tensor): tensor for tensor in (network.flat, *network.parameters())}
                self.networks[name] = copy.deepcopy(network, shared)
                self.networks[name].bind(
                    network.flat, fixed_layers=network.fixed_layers, bf16=self.bf16[name]
                )
        self._network, self._fixed = self.networks["online"], online.starts[online.fixed_layers]
        trained = self._network.parts[online.fixed_layers :]
        self._owners = [part for part in trained for _ in part.learned()]
        self._trained = [tensor for part in trained for tensor in part.learned()]

    def begin(self) -> None:
        """An update starts, whose gradient comes from the passes that follow."""

    def online(self, inputs: Tensor) -> Tensor:
        """The last layer's outputs."""
        return self._network.outputs(inputs)

    def target(self, inputs: Tensor) -> Tensor:
        return self.networks["target"].outputs(inputs)

    def with_weights(self, inputs: Tensor, weights: Tensor) -> Tensor:
        return self.spare(weights).outputs(inputs)

    def spare(self, weights: Tensor) -> QNetwork:
        """A network like the online one, on other flat `weights`, until the next call."""
        self._spare = self._spare or copy.deepcopy(self.networks["target"])
        if self._spare.flat is not weights:
            self._spare.bind(weights)
        return self._spare

    def online_on_both(self, batch: Batch) -> dict[str, Tensor]:
        """The `online` and `next_online` outputs, if computing them together is faster."""
        return {}

    def parts(self, flat: Tensor) -> list[Tensor]:
        """The views of `flat` that `gradients` are for."""
        return self.by_parameter(flat)

    def by_parameter(self, flat: Tensor) -> list[Tensor]:
        """The views of `flat` for each parameter that learns."""
        return list(self._network.views(flat))[self._fixed : self._network.starts[-1]]

    def gradients(self, loss: Tensor) -> list[Tensor]:
        gradients = torch.autograd.grad(loss, self._trained, materialize_grads=True)
        results = [p.as_stored(g).float().contiguous() for p, g in zip(self._owners, gradients, strict=True)]
        self._network.separate_streams(results)
        return results

    def shaped(self, gradients: list[Tensor]) -> list[Tensor]:
        """What `gradients` returned, by parameter."""
        return gradients

    def changed(self, name: str) -> None:
        """The weights called `name` have been written to."""
        if name in self.bf16:
            self.bf16[name].copy_(self.networks[name].flat)
