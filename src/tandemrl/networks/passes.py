"""Passes through the networks' own `forward` and torch's autograd, for any network on any device."""

import copy

import torch
from torch import Tensor

from tandemrl.networks import QNetwork
from tandemrl.replay import Batch


class Passes:
    """In mixed precision, they run on bfloat16 copies of the weights, which `changed` keeps up to date."""

    def __init__(self, online: QNetwork, target: QNetwork, *, mixed_precision: bool) -> None:
        self.networks = {"online": online, "target": target}
        self.bf16: dict[str, Tensor] = {}
        for name, network in self.networks.items() if mixed_precision and online.bf16_layers else ():
            self.bf16[name] = network.flat.bfloat16()
            shared = {id(tensor): tensor for tensor in (network.flat, *network.parameters())}
            self.networks[name] = copy.deepcopy(network, shared)
            self.networks[name].bind(network.flat, fixed_layers=network.fixed_layers, bf16=self.bf16[name])
        self._network, self._fixed = self.networks["online"], online.starts[online.fixed_layers]
        self._trained = self._network.learned()[self._fixed :]

    def begin(self) -> None:
        """An update starts, whose gradient comes from the passes that follow."""

    def online(self, inputs: Tensor) -> Tensor:
        """The last layer's outputs."""
        return self._network.outputs(inputs)

    def target(self, inputs: Tensor) -> Tensor:
        return self.networks["target"].outputs(inputs)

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
        results = [each.float().contiguous() for each in gradients]
        if self._network.streams:
            self._network.readout.separate_streams(results[-2])
        return results

    def shaped(self, gradients: list[Tensor]) -> list[Tensor]:
        """What `gradients` returned, by parameter."""
        return gradients

    def changed(self, name: str) -> None:
        """The weights called `name` have been written to."""
        if name in self.bf16:
            self.bf16[name].copy_(self.networks[name].flat)
