"""A passive learner: where its weights start and where its batches come from."""

from typing import Any

import numpy as np
import torch

from tandemrl.collector import Collector
from tandemrl.errors import ConfigError
from tandemrl.learner import Learner, LearnerSpec
from tandemrl.replay import Replay, Transitions
from tandemrl.seeding import derive_seed
from tandemrl.settings import PassiveSettings, ReplaySettings


class Passive(PassiveSettings):
    """A passive learner's recipe.

    Attributes:
        learner: None: the active learner's recipe.
        updates: Updates per active update. The first is on the shared batch, the others on fresh ones.
        own_data: Probability that a transition of a batch comes from this agent's own play.
        tied_layers: The first layers are copied from the active learner after each update.
        frozen_layers: The first layers keep their starting weights; at a fork, the active learner's.
        replay_capacity: How many of the newest transitions it samples from. None: as the active learner.
        twin: Start from the active learner's weights.
        reinit: At a fork, start from fresh weights instead of the active learner's.
    """

    learner: LearnerSpec | None = None


class PassiveAgent:
    """Its generators are keyed by the role `passive`, so its results do not depend on its name."""

    def __init__(
        self, settings: Passive, active: Learner, replay: ReplaySettings, *, seed: int, forks: bool
    ) -> None:
        self.settings, self._replay, self._forks = settings, replay, forks
        self.window = settings.replay_capacity or replay.capacity
        self.shares_batch = self.window == replay.capacity and not settings.own_data
        self.learner = Learner(
            settings.learner or active.spec,
            active.space,
            seed=derive_seed(seed, "weights", "passive"),
            fixed_layers=settings.tied_layers or settings.frozen_layers,
        )
        self.started = False
        self.collector: Collector | None = None
        self._generator = np.random.default_rng(derive_seed(seed, "batches", "passive"))
        self._copies = settings.twin or (forks and not settings.reinit)
        self._check(active)

    def start(self, active: Learner) -> None:
        """Take from the active learner what this one starts with."""
        self.started = True
        if self._copies:
            self._copy(active)
        elif self.settings.tied_layers or self._forks:
            self.learner.copy_layers(active, self.learner.fixed_layers, ("online", "target"))

    def _copy(self, active: Learner) -> None:
        """Online and target weights and, for the same kind of optimizer, its state."""
        learner = self.learner
        same_optimizer = type(learner.spec.optimizer) is type(active.spec.optimizer)
        for name in learner.tensors if same_optimizer else ("online", "target"):
            own, source = learner.tensors[name], active.tensors[name]
            if own.shape != learner.tensors["online"].shape:
                own.copy_(source)
                continue
            for view, part in zip(learner.online.views(own), active.online.views(source), strict=True):
                # Each quantile of an action starts as that action's value.
                view.copy_(part.repeat_interleave(len(view) // len(part), dim=0))
        learner.changed(*learner.tensors)

    def own_batches(self, replay: Replay, uniform: np.ndarray) -> list[Transitions]:
        """The batches of one update, apart from the shared one.

        A different replay size is sampled with the active learner's random numbers `uniform`, so the
        batches are the same for as long as both replays hold the same transitions.
        """
        batches = [] if self.shares_batch else [self._sample(replay, uniform)]
        for _ in range(self.settings.updates - 1):
            batches.append(self._sample(replay, self._generator.random(len(uniform))))
        return batches

    def _sample(self, replay: Replay, uniform: np.ndarray) -> Transitions:
        if self.collector is None or self.collector.replay.count < self._replay.warmup:
            return replay.sample(uniform, self.window)
        own = self._generator.binomial(len(uniform), self.settings.own_data)
        parts = (
            replay.sample(uniform[own:], self.window),
            self.collector.replay.sample(uniform[:own], self.window),
        )
        return Transitions(*map(torch.cat, zip(*parts, strict=True)))

    def _check(self, active: Learner) -> None:
        settings, network = self.settings, self.learner.online
        key = "tied_layers" if settings.tied_layers else "frozen_layers"
        fixed = settings.tied_layers or settings.frozen_layers
        if settings.reinit and not self._forks:
            raise ConfigError(
                "passive.reinit=true has no effect without a fork: the passive learner already starts from "
                "fresh weights. Remove it, or choose a schedule that forks."
            )
        if settings.twin and self._forks:
            raise ConfigError(
                "passive.twin=true has no effect with a fork, where the passive learner already starts as a "
                "copy of the active one. Remove it."
            )
        if self.window < self._replay.batch_size:
            raise ConfigError(
                f"passive.replay_capacity={self.window} is below "
                f"replay.batch_size={self._replay.batch_size}. Raise the first or lower the second."
            )
        if fixed > len(network.layers):
            raise ConfigError(
                f"passive.{key}={fixed}, but the passive network has {len(network.layers)} layers. "
                f"Set it to at most {len(network.layers)}."
            )
        same = _layers_in_common(self.learner, active)
        if fixed > same and (settings.tied_layers or (self._forks and not self._copies)):
            raise ConfigError(
                f"passive.{key}={fixed}, but the two networks have only their first {same} layers in common. "
                f"Set it to at most {same}, or give both agents the same network and algorithm."
            )
        quantiles = active.online.outputs_per_action
        alike = self.learner.spec.network == active.spec.network and quantiles in (
            1,
            network.outputs_per_action,
        )
        if self._copies and not alike:
            cause, remedy = (
                ("passive.twin=true", "remove passive.twin")
                if settings.twin
                else ("A schedule that forks", "set passive.reinit=true")
            )
            raise ConfigError(
                f"{cause} copies the active agent's weights, which do not fit the passive network or its "
                f"number of quantiles. Give both agents the same ones, or {remedy}."
            )

    def state_dict(self) -> dict[str, Any]:
        return {
            "learner": self.learner.state_dict(),
            "generator": self._generator.bit_generator.state,
            "collector": self.collector and self.collector.state_dict(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.started = True
        self.learner.load_state_dict(state["learner"])
        self._generator.bit_generator.state = state["generator"]
        if self.collector:
            self.collector.load_state_dict(state["collector"])


def _layers_in_common(a: Learner, b: Learner) -> int:
    count = 0
    for x, y in zip(a.online.layers, b.online.layers, strict=False):
        if type(x) is not type(y) or [p.shape for p in x.parameters()] != [p.shape for p in y.parameters()]:
            break
        count += 1
    return count
