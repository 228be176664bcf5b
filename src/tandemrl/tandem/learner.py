"""One agent's networks, learning rule and optimizer."""

import copy
import random
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from tandemrl.acting.policy import Policy, RecurrentPolicy
from tandemrl.algorithms import Outputs
from tandemrl.algorithms.outputs import SequenceOutputs
from tandemrl.envs import Space
from tandemrl.errors import ConfigError
from tandemrl.kernels.definitions import stands_in
from tandemrl.networks import QNetwork
from tandemrl.networks.passes import Passes
from tandemrl.optim import TorchOptimizer
from tandemrl.optim.base import Elementwise, Rate
from tandemrl.optim.external import Running
from tandemrl.replay import Batch, Encoder, SequenceBatch
from tandemrl.tandem.learner_spec import LearnerSpec
from tandemrl.tandem.record import Record
from tandemrl.utils.seeding import derive_seed

STATE = "state."
# A batch's loss, the share of the batch that it covers, and its gradients.
Backward = tuple[Tensor, Tensor, list[Tensor]]


class Route(NamedTuple):
    """How a learner computes. The defaults are plain torch; `execution.plan` chooses faster equivalents."""

    passes: type[Passes] = Passes
    policy: type[Policy] = Policy
    backward: Callable[["Learner", Batch, Outputs, Outputs], Backward] | None = None
    mixed_precision: bool = False


class Learner:
    """A Q-network that learns from batches.

    Attributes:
        online, target: The networks. Their parameters are views of `tensors`.
        tensors: All that learning changes: the flat `online` and `target` weights, the optimizer's state and
            the algorithm's. Only a torch optimizer keeps its state elsewhere.
        updates: The optimizer's steps so far.
    """

    def __init__(self, spec: LearnerSpec, space: Space, *, seed: int, fixed_layers: int = 0) -> None:
        spec = spec.model_copy(update={"network": spec.network.resolved(space)}).with_implied_settings()
        self.spec, self.space, self.seed, self.pure = spec, space, seed, spec.pure
        self.record, self.updates, self.route = Record(), 0, Route()
        self.online = self._build(seed)
        _check_reset_layers(spec.reset_layers, self.online)
        if isinstance(spec.optimizer, TorchOptimizer):
            spec.optimizer.check()
        self.fixed_layers = min(fixed_layers, len(self.online.layers))
        self.learns = self.fixed_layers < len(self.online.parts)
        self.target = copy.deepcopy(self.online)
        self._running: Running | None = None
        weights = self.online.flatten()
        self.bind({"online": weights, "target": weights.clone(), **spec.optimizer.initial_state(weights)})
        if state := self.initial_state():
            self.bind(self.tensors | state)

    def _build(self, seed: int) -> QNetwork:
        algorithm = self.spec.algorithm
        return self.spec.network.build(
            self.space,
            outputs_per_action=algorithm.outputs_per_action,
            seed=seed,
            heads=list(algorithm.extra_heads(self.space.actions).items()),
            separate_heads=algorithm.separate_heads,
        )

    def initial_state(self) -> dict[str, Tensor]:
        """The algorithm's tensors, by their names in `tensors`."""
        self._seed_globals()
        state = self.spec.algorithm.initial_state(self)
        return {STATE + name: tensor.detach().clone() for name, tensor in state.items()}

    def bind(self, tensors: dict[str, Tensor], route: Route | None = None) -> None:
        """Keep the state in `tensors` from now on, and take `route` if one is given."""
        self.tensors, self.route = tensors, route or self.route
        self.state = {name.removeprefix(STATE): t for name, t in tensors.items() if name.startswith(STATE)}
        self.online.bind(tensors["online"], fixed_layers=self.fixed_layers)
        self.target.bind(tensors["target"])
        self.passes = self.route.passes(self.online, self.target, mixed_precision=self.route.mixed_precision)
        shape, parts = tensors["online"].shape, self.passes.parts
        self._parts = {name: parts(each) if each.shape == shape else [each] for name, each in tensors.items()}
        self._gradients: list[Tensor] = []
        self._acts_after = self.spec.algorithm.overrides("after_update") or not stands_in(
            "empty after_update"
        )
        old = self._start_optimizer()
        if old and self._running:
            self._running.load_state_dict(old.state_dict())
        self.encoder = Encoder(self.space, tensors["online"].device)
        policy = RecurrentPolicy if self.online.memory_size else self.route.policy
        self.policy = policy(self.passes, self.encoder, self.spec.algorithm)

    def to(self, device: torch.device, route: Route) -> None:
        self.bind({name: tensor.to(device) for name, tensor in self.tensors.items()}, route)

    def _start_optimizer(self) -> Running | None:
        """Give a torch optimizer a fresh start, and return the one that this replaces."""
        old = self._running
        if isinstance(self.spec.optimizer, TorchOptimizer) and self.learns:
            self._running = Running(self.spec.optimizer, self.passes.by_parameter(self.tensors["online"]))
        return old

    def changed(self, *names: str) -> None:
        """Call this after writing to the tensors called `names`."""
        for name in names:
            self.passes.changed(name)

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
        if self.route.backward:
            loss, share, self._gradients = self.route.backward(self, batch, own, active)
            return loss, share
        loss, share = self.objective(batch, own, active)
        if self.learns and not self.updates and self.online.readout.each > 1 and not self.pure:
            _check_values_can_learn(self, loss, own)
        if self.learns:
            self._gradients = self.passes.gradients(loss.sum() if loss.ndim else loss)
        return loss.detach(), share

    def objective(self, batch: Batch, own: Outputs, active: Outputs) -> tuple[Tensor, Tensor]:
        losses, usable = self.spec.algorithm.losses(batch, own, active, gamma=self.spec.discount)
        if losses.shape != batch.action.shape:
            raise ConfigError(
                f"{type(self.spec.algorithm).__name__}.losses gives the shape {tuple(losses.shape)}. It must "
                f"give one loss for each transition: {tuple(batch.action.shape)}."
            )
        return batch.total(losses, usable)

    def step(self, batch: Batch) -> None:
        """The optimizer's step on the gradient from `backward`, then the algorithm's `after_update`."""
        optimizer, algorithm = self.spec.optimizer, self.spec.algorithm
        self._seed_globals("step")
        if self.learns:
            share: Rate = 1.0 if optimizer.schedule == "constant" else optimizer.rate_share(batch.step)
            optimizer.clip(self._gradients)
            if isinstance(optimizer, Elementwise):
                optimizer.step(self._parts["online"], self._gradients, self._parts, share)
            elif self._running:
                self._running.step(self.passes.shaped(self._gradients), share)
            self._gradients = []  # The next learner's can take their place in the cache.
        self.updates += 1
        if self._acts_after:
            with torch.no_grad():
                algorithm.after_update(self, batch)
            self.passes.changed("target")
        self.passes.changed("online")

    def _seed_globals(self, purpose: str = "") -> None:
        """So that code that is not pure may use the global generators, and still repeats exactly."""
        if not self.pure:
            seed = derive_seed(self.seed, "globals", purpose, self.updates)
            torch.default_generator.manual_seed(seed)
            if self.tensors["online"].is_cuda:
                torch.cuda.manual_seed(seed)
            np.random.seed(seed % 2**32)
            random.seed(seed)

    def sync_target(self, after: int, until: int) -> None:
        """Copy the online weights to the target network, if that is due at one of these agent steps."""
        period = self.spec.target_period
        if self.spec.tau is None and until // period > after // period:
            self.tensors["target"].copy_(self.tensors["online"])
            self.changed("target")

    def average_target(self) -> None:
        """With `tau`, move the target network that share of the way to the online one."""
        if self.spec.tau is not None:
            online, target = self.tensors["online"], self.tensors["target"]
            target += self.spec.tau * (online - target)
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

    def optimizer_state(self) -> list[Tensor]:
        if self._running:
            return self._running.tensors()
        others = ("online", "target", *(STATE + name for name in self.state))
        return [tensor for name, tensor in self.tensors.items() if name not in others]

    def snapshot(self) -> dict[str, Any]:
        """A copy of all that learning changes."""
        tensors: dict[str, Any] = {name: tensor.clone() for name, tensor in self.tensors.items()}
        return tensors | {"updates": self.updates, "optimizer": self._running and self._running.state_dict()}

    def restore(self, snapshot: dict[str, Any]) -> None:
        for name, tensor in self.tensors.items():
            tensor.copy_(snapshot[name])
        self.updates = snapshot["updates"]
        if self._running and snapshot["optimizer"]:
            self._running.load_state_dict(snapshot["optimizer"])
        self.changed(*self.tensors)

    def state_dict(self) -> dict[str, Any]:
        return {"tensors": self.snapshot(), "record": self.record.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.restore(state["tensors"])
        self.record.load_state_dict(state["record"])


def _check_reset_layers(count: int, network: QNetwork) -> None:
    if count and not network.has_layers:
        raise ConfigError(
            f"agent.reset_layers={count} counts layers, but a network of your own is one piece. Set it to 0, "
            "for all of it."
        )
    if count > (layers := len(network.layers)):
        raise ConfigError(
            f"A reset of the last {count} layers (agent.reset_layers={count}) is more than the network's "
            f"{layers}. Set it to at most {layers}, or to 0 for all."
        )


def _check_values_can_learn(learner: Learner, loss: Tensor, own: Outputs) -> None:
    """A loss on logits never moves their mean. Acting on that mean would look just like the tandem effect."""
    algorithm, readout, outputs = learner.spec.algorithm, learner.online.readout, own.known.get("online")
    if outputs is None or algorithm.overrides("action_values") or algorithm.overrides("scores"):
        return
    (gradient,) = torch.autograd.grad(loss, outputs, retain_graph=True, materialize_grads=True)
    by_action = gradient[..., : readout.per_action].unflatten(-1, (-1, readout.each))
    if by_action.sum(-1).abs().sum() < 1e-4 * by_action.abs().sum():
        raise ConfigError(
            f"{type(algorithm).__name__}.losses treats the outputs as logits, but the action values are "
            "still their mean, which that loss never changes. Define action_values(outputs) in the class."
        )
