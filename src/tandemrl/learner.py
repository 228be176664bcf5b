"""One agent's networks, learning rule and optimizer."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from tandemrl.algorithms import DQN, Algorithm, Outputs
from tandemrl.algorithms.fused import can_fuse, fused_loss
from tandemrl.envs import Space
from tandemrl.networks import MLP, Architecture
from tandemrl.optim import Adam, Optimizer
from tandemrl.passes import FusedPasses, Passes, fastest
from tandemrl.policy import make_policy
from tandemrl.record import Record
from tandemrl.replay import Batch, Encoder
from tandemrl.settings import Count, Fraction, Settings

Objective = Callable[[Batch, Outputs, Outputs], tuple[Tensor, Tensor]]


class LearnerSpec(Settings):
    """A recipe for a learner. The defaults are the paper's for classic control.

    Attributes:
        target_period: Agent steps between copies to the target network.
    """

    network: Architecture = MLP()
    optimizer: Optimizer = Adam()
    algorithm: Algorithm = DQN()
    discount: Fraction = 0.99
    target_period: Count = 100


class Learner:
    """All that learning changes is in `tensors`: the flat `online` and `target` weights, and the
    optimizer's state. The networks' parameters are views of them.
    """

    def __init__(self, spec: LearnerSpec, space: Space, *, seed: int, fixed_layers: int = 0) -> None:
        self.spec, self.space = spec, space
        self.record = Record()
        self.online = spec.network.build(
            space, outputs_per_action=spec.algorithm.outputs_per_action, seed=seed
        )
        self.fixed_layers = min(fixed_layers, len(self.online.layers))
        self.target = copy.deepcopy(self.online)
        self.objective: Objective = self.plain_objective
        self._mixed_precision = False
        weights = self.online.flatten()
        self.bind({"online": weights, "target": weights.clone(), **spec.optimizer.initial_state(weights)})

    def bind(self, tensors: dict[str, Tensor], *, kernels: bool = True) -> None:
        """Keep the state in `tensors` from now on. Without `kernels`, it learns through torch alone."""
        self.tensors = tensors
        self.online.bind(tensors["online"], fixed_layers=self.fixed_layers)
        self.target.bind(tensors["target"], fixed_layers=len(self.target.layers))
        kind = fastest(self.online, mixed_precision=self._mixed_precision) if kernels else Passes
        self.passes = kind(self.online, self.target, mixed_precision=self._mixed_precision)
        shape, parts = tensors["online"].shape, self.passes.parts
        self._parts = {name: parts(each) if each.shape == shape else [each] for name, each in tensors.items()}
        self._gradients: list[Tensor] = []
        self._learns = self.fixed_layers < len(self.online.layers)
        self.encoder = Encoder(self.space, tensors["online"].device)
        self.policy = make_policy(self.passes, self.encoder)

    def to(self, device: torch.device, *, mixed_precision: bool) -> None:
        self._mixed_precision = mixed_precision
        self.bind({name: tensor.to(device) for name, tensor in self.tensors.items()})

    def changed(self, *names: str) -> None:
        """Call this after writing to the tensors called `names`."""
        for name in names:
            self.passes.changed(name)

    def outputs(self, batch: Batch, *, learning: bool = False) -> Outputs:
        outputs = Outputs(self.passes.online, self.passes.target, batch, learning=learning)
        if learning and self.spec.algorithm.reads_next_q:
            outputs.known = self.passes.online_on_both(batch)
        return outputs

    def backward(self, batch: Batch, own: Outputs, active: Outputs) -> tuple[Tensor, Tensor]:
        """Compute the gradient for `step`. Returns the loss and the share of the batch that it covers."""
        if isinstance(self.passes, FusedPasses) and can_fuse(self.spec.algorithm):
            loss, share, slope = fused_loss(self.spec.algorithm, batch, own, active, gamma=self.spec.discount)
            self._gradients = self.passes.gradients_from(slope) if self._learns else []
            return loss, share
        loss, share = self.objective(batch, own, active)
        if self._learns:
            self._gradients = self.passes.gradients(loss.sum() if loss.ndim else loss)
        return loss.detach(), share

    def plain_objective(self, batch: Batch, own: Outputs, active: Outputs) -> tuple[Tensor, Tensor]:
        losses, usable = self.spec.algorithm.losses(batch, own, active, gamma=self.spec.discount)
        if usable is None:
            loss = losses.mean(-1)
            return loss, torch.ones_like(loss)
        count = usable.sum(-1)
        return (losses * usable).sum(-1) / count.clamp(min=1), count / usable.shape[-1]

    def step(self) -> None:
        if self._learns:
            self.spec.optimizer.step(self._parts["online"], self._gradients, self._parts)
            self._gradients = []  # The next learner's can take their place in the cache.
            self.changed("online")

    def sync_target(self) -> None:
        self.tensors["target"].copy_(self.tensors["online"])
        self.changed("target")

    def copy_layers(self, source: "Learner", layers: int, names: Sequence[str] = ("online",)) -> None:
        """Take the first `layers` of the tensors called `names` from a learner with the same layers."""
        size = self.online.offsets[2 * layers]
        for name in names:
            self.tensors[name][..., :size].copy_(source.tensors[name][..., :size])
        self.changed(*names)

    def snapshot(self) -> dict[str, Tensor]:
        return {name: tensor.clone() for name, tensor in self.tensors.items()}

    def restore(self, snapshot: dict[str, Tensor]) -> None:
        for name, tensor in self.tensors.items():
            tensor.copy_(snapshot[name])
        self.changed(*snapshot)

    def state_dict(self) -> dict[str, Any]:
        return {"tensors": self.snapshot(), "record": self.record.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.restore(state["tensors"])
        self.record.load_state_dict(state["record"])
