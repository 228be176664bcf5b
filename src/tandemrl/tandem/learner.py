"""One agent's networks, learning rule and optimizer."""

import copy
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tandemrl.acting.policy import make_policy
from tandemrl.algorithms import Outputs
from tandemrl.algorithms.outputs import SequenceOutputs
from tandemrl.envs import Space
from tandemrl.errors import ConfigError
from tandemrl.execution.cpu import FusedPasses, Passes, fastest
from tandemrl.execution.cpu.loss import can_fuse, fused_loss
from tandemrl.networks import QNetwork
from tandemrl.optim import TorchOptimizer
from tandemrl.optim.base import Elementwise
from tandemrl.optim.external import Running
from tandemrl.replay import Batch, Encoder, SequenceBatch
from tandemrl.tandem.learner_spec import LearnerSpec
from tandemrl.tandem.record import Record
from tandemrl.utils.seeding import derive_seed

Objective = Callable[[Batch, Outputs, Outputs], tuple[Tensor, Tensor]]
STATE = "state."


class Learner:
    """All that learning changes is in `tensors`: the flat `online` and `target` weights, the optimizer's
    state and the algorithm's. The networks' parameters are views of them.

    A learner with foreign code also counts its `updates`, and a torch optimizer keeps its own state.
    """

    def __init__(self, spec: LearnerSpec, space: Space, *, seed: int, fixed_layers: int = 0) -> None:
        spec = spec.model_copy(update={"network": spec.network.resolved(space)}).with_implied_settings()
        self.spec, self.space, self.seed, self.foreign = spec, space, seed, spec.is_foreign
        self.record, self.updates = Record(), 0
        self.online = self._build(seed)
        if spec.reset_layers and not self.online.head:
            raise ConfigError(
                f"agent.reset_layers={spec.reset_layers} counts layers, but a network of your own is one "
                "piece. Set it to 0, for all of it."
            )
        if spec.reset_layers > (layers := len(self.online.layers)):
            raise ConfigError(
                f"A reset of the last {spec.reset_layers} layers (agent.reset_layers={spec.reset_layers}) is "
                f"more than the network's {layers}. Set it to at most {layers}, or to 0 for all."
            )
        if isinstance(spec.optimizer, TorchOptimizer):
            spec.optimizer.check()
        self.fixed_layers = min(fixed_layers, layers)
        self._learns = self.fixed_layers < layers
        self.target = copy.deepcopy(self.online)
        self.objective: Objective = self.plain_objective
        self._mixed_precision, self._acts_after = False, spec.algorithm.overrides("after_update")
        self._running: Running | None = None
        self._spare: QNetwork | None = None
        weights = self.online.flatten()
        self.bind({"online": weights, "target": weights.clone(), **spec.optimizer.initial_state(weights)})
        if state := self.initial_state():
            self.bind(self.tensors | state)

    def _build(self, seed: int) -> QNetwork:
        algorithm = self.spec.algorithm
        heads = list(algorithm.extra_heads(self.space.actions).items())
        each = algorithm.outputs_per_action
        return self.spec.network.build(self.space, outputs_per_action=each, seed=seed, heads=heads)

    def initial_state(self) -> dict[str, Tensor]:
        """The algorithm's, by their names in `tensors`."""
        self._seed_globals()
        state = self.spec.algorithm.initial_state(self)
        return {STATE + name: tensor.detach().clone() for name, tensor in state.items()}

    def bind(self, tensors: dict[str, Tensor], *, kernels: bool = True) -> None:
        """Keep the state in `tensors` from now on. Without `kernels`, it learns through torch alone."""
        algorithm, self.tensors = self.spec.algorithm, tensors
        self.state = {name.removeprefix(STATE): t for name, t in tensors.items() if name.startswith(STATE)}
        self.online.bind(tensors["online"], fixed_layers=self.fixed_layers)
        self.target.bind(tensors["target"], fixed_layers=len(self.target.layers))
        kernels = kernels and not algorithm.needs_autograd
        kind = fastest(self.online, mixed_precision=self._mixed_precision) if kernels else Passes
        self.passes = kind(self.online, self.target, mixed_precision=self._mixed_precision)
        self._fuses = can_fuse(algorithm) and self.online.readout.plain
        shape, parts = tensors["online"].shape, self.passes.parts
        self._parts = {name: parts(each) if each.shape == shape else [each] for name, each in tensors.items()}
        self._gradients: list[Tensor] = []
        old = self._start_optimizer()
        if old and self._running:
            self._running.load_state_dict(old.state_dict())
        self.encoder = Encoder(self.space, tensors["online"].device)
        rule = algorithm.scores if algorithm.overrides("scores") else None
        self.policy = make_policy(self.passes, self.encoder, rule)

    def _start_optimizer(self) -> Running | None:
        """Give a torch optimizer a fresh start, and return the one that this replaces."""
        old = self._running
        if isinstance(self.spec.optimizer, TorchOptimizer) and self._learns:
            self._running = Running(self.spec.optimizer, self.passes.by_parameter(self.tensors["online"]))
        return old

    def to(self, device: torch.device, *, mixed_precision: bool) -> None:
        self._mixed_precision = mixed_precision
        self.bind({name: tensor.to(device) for name, tensor in self.tensors.items()})

    def changed(self, *names: str) -> None:
        """Call this after writing to the tensors called `names`."""
        for name in names:
            self.passes.changed(name)

    def spare(self, weights: Tensor) -> QNetwork:
        """A network like the online one, on `weights`, until the next call."""
        self._spare = self._spare or self._build(0)
        if getattr(self._spare, "flat", None) is not weights:
            self._spare.bind(weights, fixed_layers=len(self._spare.layers))
        return self._spare

    def outputs(self, batch: Batch, *, learning: bool = False, extra: Sequence[Batch] = ()) -> Outputs:
        """If `learning`, these are all that the next `backward` differentiates."""
        kind = SequenceOutputs if isinstance(batch, SequenceBatch) else Outputs
        outputs = kind(
            self, batch, learning=learning, extra=[kind(self, each, learning=learning) for each in extra]
        )
        if learning:
            self.passes.begin()
        if learning and kind is Outputs and self.spec.algorithm.reads_next_q:
            outputs.known = self.passes.online_on_both(batch)
        return outputs

    def backward(self, batch: Batch, own: Outputs, active: Outputs) -> tuple[Tensor, Tensor]:
        """Compute the gradient for `step`. Returns the loss and the share of the batch that it covers."""
        self._seed_globals()
        if (
            isinstance(self.passes, FusedPasses)
            and self._fuses
            and batch.weight is None
            and not batch.rescales
        ):
            loss, share, grad_q = fused_loss(
                self.spec.algorithm, batch, own, active, gamma=self.spec.discount
            )
            self._gradients = self.passes.gradients_from(grad_q) if self._learns else []
            return loss, share
        loss, share = self.objective(batch, own, active)
        if self._learns:
            self._gradients = self.passes.gradients(loss.sum() if loss.ndim else loss)
        return loss.detach(), share

    def plain_objective(self, batch: Batch, own: Outputs, active: Outputs) -> tuple[Tensor, Tensor]:
        losses, usable = self.spec.algorithm.losses(batch, own, active, gamma=self.spec.discount)
        if losses.shape != batch.action.shape:
            raise ConfigError(
                f"{type(self.spec.algorithm).__name__}.losses gives the shape {tuple(losses.shape)}. It must "
                f"give one loss for each transition: {tuple(batch.action.shape)}."
            )
        return batch.total(losses, usable)

    def step(self, batch: Batch) -> None:
        optimizer = self.spec.optimizer
        self._seed_globals("step")
        if self._learns:
            optimizer.clip(self._gradients)
            if isinstance(optimizer, Elementwise):
                optimizer.step(self._parts["online"], self._gradients, self._parts)
            elif self._running:
                self._running.step(self.passes.shaped(self._gradients))
            self._gradients = []  # The next learner's can take their place in the cache.
            self.changed("online")
        self.updates += self.foreign
        if self._acts_after:
            with torch.no_grad():
                self.spec.algorithm.after_update(self, batch)
            self.changed(*["online", "target"] * self.foreign)

    def _seed_globals(self, purpose: str = "") -> None:
        """So that foreign code may use the global generators, and still repeats and resumes exactly."""
        if self.foreign:
            seed = derive_seed(self.seed, "globals", purpose, self.updates)
            torch.default_generator.manual_seed(seed)
            if self.tensors["online"].is_cuda:
                torch.cuda.manual_seed(seed)
            np.random.seed(seed % 2**32)
            random.seed(seed)

    def sync_target(self) -> None:
        self.tensors["target"].copy_(self.tensors["online"])
        self.changed("target")

    def fresh_weights(self, *labels: str | int) -> Tensor:
        """A new initialisation of the flat weights, which depends only on the learner's seed and `labels`."""
        return (
            self._build(derive_seed(self.seed, "fresh", *labels)).flatten().to(self.tensors["online"].device)
        )

    def reset(self, step: int) -> None:
        """Fresh last layers in both networks, and a fresh optimizer. Calling it twice does no harm."""
        layers = len(self.online.layers)
        start = self.online.offset(max(self.fixed_layers, layers - (self.spec.reset_layers or layers)))
        weights = self.fresh_weights(step)
        for name in ("online", "target"):
            self.tensors[name][start:] = weights[start:]
        for name, tensor in self.spec.optimizer.initial_state(weights).items():
            self.tensors[name].copy_(tensor)
        self._start_optimizer()
        self.changed("online", "target")

    def copy_layers(self, source: "Learner", layers: int, names: Sequence[str] = ("online",)) -> None:
        """Take the first `layers` of the tensors called `names` from a learner with the same layers."""
        size = self.online.offset(layers)
        for name in names:
            self.tensors[name][..., :size].copy_(source.tensors[name][..., :size])
        self.changed(*names)

    def snapshot(self) -> dict[str, Any]:
        tensors: dict[str, Any] = {name: tensor.clone() for name, tensor in self.tensors.items()}
        if self.foreign:
            tensors |= {"updates": self.updates, "optimizer": self._running and self._running.state_dict()}
        return tensors

    def restore(self, snapshot: dict[str, Any]) -> None:
        for name, tensor in self.tensors.items():
            tensor.copy_(snapshot[name])
        self.updates = snapshot.get("updates", 0)
        if self._running and snapshot.get("optimizer"):
            self._running.load_state_dict(snapshot["optimizer"])
        self.changed(*self.tensors)

    def state_dict(self) -> dict[str, Any]:
        return {"tensors": self.snapshot(), "record": self.record.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.restore(state["tensors"])
        self.record.load_state_dict(state["record"])
