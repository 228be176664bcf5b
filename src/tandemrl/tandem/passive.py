"""A passive learner: where its weights start and where its batches come from."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from tandemrl.acting.collector import Collector
from tandemrl.kernels.random import bits
from tandemrl.replay import Horizon, Replay, Sample, Transitions
from tandemrl.replay.chunked import Chunked
from tandemrl.replay.sequences import Memories
from tandemrl.settings import PassiveSettings, ReplaySettings
from tandemrl.tandem.learner import STATE, Learner
from tandemrl.tandem.learner_spec import LearnerSpec
from tandemrl.tandem.sampling import batch_key, extra_keys
from tandemrl.tandem.update import SHARED, PassiveStep, extra_names
from tandemrl.utils.seeding import derive_seed

# Draws from the shared replay, given a number in [0, 1) for each item, and a window.
DrawShared = Callable[[np.ndarray, int, Horizon], Sample]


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
        play_share: Probability that it chooses a step's action in the active agent's place.
        dataset: A Minari dataset's folder or id, which it learns from in place of the replay.
    """

    learner: LearnerSpec | None = None


class PassiveAgent:
    """Its random numbers are keyed by the role `passive`, so its results do not depend on its name."""

    def __init__(
        self, name: str, settings: Passive, active: Learner, replay: ReplaySettings, *, seed: int, forks: bool
    ) -> None:
        self.settings, self._replay, self._forks = settings, replay, forks
        self.window = settings.replay_capacity or replay.capacity
        self.learner = Learner(
            settings.learner or active.spec,
            active.space,
            seed=derive_seed(seed, "weights", "passive"),
            fixed_layers=settings.tied_layers or settings.frozen_layers,
        )
        own_source = self.window != replay.capacity or settings.own_data or settings.dataset
        self.shares_batch = not own_source and self.learner.spec.horizon == active.spec.horizon
        own = tuple(f"{name}/{index}" for index in range(self.shares_batch, settings.updates))
        batches = (SHARED, *own) if self.shares_batch else own
        self.step = PassiveStep(
            name, self.learner, batches, extra_names(name, self.learner), settings.tied_layers
        )
        self.copies = settings.twin or (forks and not settings.reinit)
        self.started = False
        # Each exists once the pair is set up, if this learner needs it.
        self.collector: Collector | None = None
        self.dataset: Replay | None = None
        self.memories: Memories | None = None
        # Of each of its own samples. A first batch from another source takes the active learner's numbers,
        # so the batches are the same for as long as both sources hold the same transitions.
        self.keys = {
            each: batch_key(seed, "passive", index) if index else batch_key(seed, "active")
            for index, each in enumerate(own, self.shares_batch)
        } | extra_keys(seed, self.step.extra)
        if settings.twin:  # Its resets and random numbers must be the active learner's too.
            self.learner.seed = active.seed

    @property
    def stored(self) -> Chunked | None:
        """What it keeps beside the shared replay."""
        return self.collector.replay if self.collector else self.memories

    def start(self, active: Learner, memories: Memories | None) -> None:
        """Take from the active learner what this one starts with. `memories` are the active's."""
        self.started = True
        if self.copies:
            self._copy(active)
        elif self.settings.tied_layers or self._forks:
            self.learner.copy_layers(active, self.learner.fixed_layers, ("online", "target"))
        self._start_state(active)
        if self.memories and memories:
            if self.copies:
                self.memories.take_from(memories, self.window)
                self.memories.current[:] = memories.current
            self.memories.count = memories.count

    def _copy(self, active: Learner) -> None:
        """Online and target weights and, for the same optimizer, its state."""
        learner, source = self.learner, active.snapshot()
        own, theirs = (each.spec.optimizer for each in (learner, active))
        same_optimizer = type(own) is type(theirs) and getattr(own, "kind", 0) is getattr(theirs, "kind", 0)
        names = [name for name in learner.tensors if not name.startswith(STATE)]
        valued = learner.online.readout.valued, active.online.readout.valued
        for name in names if same_optimizer else ("online", "target"):
            tensor = learner.tensors[name]
            if tensor.shape != learner.tensors["online"].shape:
                tensor.copy_(source[name])
                continue
            # Heads with layers of their own have no counterpart, and stay fresh.
            for view, part in zip(
                learner.online.views(tensor), active.online.views(source[name]), strict=False
            ):
                if view.shape != part.shape:  # Each quantile starts as its action's value; heads stay fresh.
                    view, part = view[: valued[0]], part[: valued[1]]
                    part = part.repeat_interleave(len(view) // len(part), dim=0)
                view.copy_(part)
        alike = same_optimizer and learner.online.shapes == active.online.shapes and not learner.fixed_layers
        optimizer = source["optimizer"] if alike and own == theirs else None
        # The count keys the global generators, so it goes along only from a learner that uses them.
        updates = 0 if active.pure else active.updates
        learner.restore(learner.tensors | {"optimizer": optimizer, "updates": updates})

    def _start_state(self, active: Learner) -> None:
        """A copy goes on from the active's state of the same algorithm. Others start from their weights."""
        learner = self.learner
        same = self.copies and learner.spec.algorithm == active.spec.algorithm
        for name, tensor in learner.initial_state().items():
            learner.tensors[name].copy_(active.tensors[name] if same else tensor)

    def own_samples(self, sample: DrawShared, uniform: Callable[[int], np.ndarray]) -> dict[str, Sample]:
        """The samples of one update, apart from the shared one. `uniform` gives a key's random numbers."""
        return {name: self._sample(sample, uniform, key) for name, key in self.keys.items()}

    def _sample(self, sample: DrawShared, numbers_for: Callable[[int], np.ndarray], key: int) -> Sample:
        uniform = numbers_for(key)
        horizon = self.learner.spec.horizon
        if self.dataset is not None:
            return self.dataset.sample(uniform, self.dataset.capacity, horizon)
        if self.collector is None or self.collector.replay.count < self._replay.warmup:
            return sample(uniform, self.window, horizon)
        own = np.count_nonzero(numbers_for(bits(key, -1)) < self.settings.own_data)
        parts = (
            sample(uniform[own:], self.window, horizon),
            self.collector.replay.sample(uniform[:own], self.window, horizon),
        )
        return Transitions(*map(torch.cat, zip(*parts, strict=True)))

    def state_dict(self) -> dict[str, Any]:
        return {
            "learner": self.learner.state_dict(),
            "collector": self.collector and self.collector.state_dict(),
            "memory": self.memories and torch.from_numpy(self.memories.current.copy()),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.started = True
        self.learner.load_state_dict(state["learner"])
        if self.collector:
            self.collector.load_state_dict(state["collector"])
        if self.memories:
            self.memories.current[:] = state["memory"].numpy()
