"""Where the shared replay's data comes from: one environment, or many actors that play sequences."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from tandemrl.acting.actors.group import ActorSpec
from tandemrl.acting.actors.pool import ActorPool, EmbeddedPool, RecurrentStates
from tandemrl.acting.collector import Collector
from tandemrl.envs import Space
from tandemrl.replay import Horizon, Replay, Sample, SequenceReplay
from tandemrl.replay.sequences import Memories, SequenceLayout
from tandemrl.settings import DaskSettings
from tandemrl.tandem.learner import Learner
from tandemrl.tandem.learner_spec import LearnerSpec
from tandemrl.utils.seeding import derive_seed

if TYPE_CHECKING:
    from tandemrl.tandem.pair import ActivePassivePair


class Room(NamedTuple):
    """Where a pair's replays lie, for a run that ends at step `steps`.

    Attributes:
        packed: Frames stay on the host, compressed.
        parallel: Emulators may use other cores.
        remote_learner: Makes the copy of a learner that acts on a Dask worker.
    """

    device: torch.device
    steps: int
    packed: bool = False
    parallel: bool = False
    remote_learner: Callable[[LearnerSpec, Space], Learner] = partial(Learner, seed=0)


class DataSource(ABC):
    """Its methods are given the pair, so that no cycle of references keeps a large replay alive."""

    collector: Collector | ActorPool | None = None

    @abstractmethod
    def allocate(self, pair: ActivePassivePair, room: Room) -> None:
        """Make the environments and the replays, or move them to `room`."""

    @abstractmethod
    def play(self, pair: ActivePassivePair, until: int) -> bool:
        """Play up to that agent step. False if remote actors have yet to deliver."""

    @abstractmethod
    def gather(
        self, pair: ActivePassivePair, numbers: np.ndarray, horizon: Horizon, weights: np.ndarray | None
    ) -> Sample:
        """The replay's items with these numbers."""

    def recurrent_states(self, pair: ActivePassivePair) -> RecurrentStates:
        """The learners that follow the play with a recurrent state, and what they have stored of it."""
        return {}

    def after_update(self) -> None:  # noqa: B027
        """Note that the learners have made an update."""

    def pause(self) -> None:  # noqa: B027
        """Stop remote actors. Playing starts them again."""


class OneEnvironment(DataSource):
    """The active agent plays in one environment. So does each passive agent that has data of its own."""

    collector: Collector | None = None

    def allocate(self, pair: ActivePassivePair, room: Room) -> None:
        new_replay = partial(
            Replay,
            pair.space,
            device=room.device,
            discounts=pair.discounts,
            reward_clip=pair.reward_clip,
            packed=room.packed,
        )

        def collector(old: Collector | None, window: int, role: str) -> Collector:
            capacity = max(1, min(window, room.steps), old.replay.capacity if old else 0)
            if old is None:
                return Collector(pair.make_env(), new_replay(capacity), seed=pair.seed, role=role)
            if (old.replay.device, old.replay.capacity, old.replay.packed) != (
                room.device,
                capacity,
                room.packed,
            ):
                old.move_to(new_replay(capacity))
            return old

        self.collector = collector(self.collector, pair.window, "active")
        for agent in pair.passive.values():
            if agent.settings.own_data:
                agent.collector = collector(agent.collector, agent.window, "passive")
            if source := agent.settings.dataset:
                agent.dataset = pair.datasets[source].loaded(new_replay, key=(room.device, room.packed))

    def players(self, pair: ActivePassivePair) -> list[tuple[Collector, Learner]]:
        """The agents that collect data in this phase."""
        players = [(agent.collector, agent.learner) for agent in pair.passive.values() if agent.started]
        if pair.phase.collects:
            players.insert(0, (self.collector, pair.active))
        return [(collector, learner) for collector, learner in players if collector]

    def play(self, pair: ActivePassivePair, until: int) -> bool:
        guest = pair.guest
        for collector, learner in self.players(pair):
            for step in range(pair.step, until):
                policy = learner.policy
                if guest and learner is pair.active and _lot(pair.seed, step) < guest.settings.play_share:
                    policy = guest.learner.policy
                collector.step(policy, pair.epsilon_at(step))
        return True

    def gather(
        self, pair: ActivePassivePair, numbers: np.ndarray, horizon: Horizon, weights: np.ndarray | None
    ) -> Sample:
        assert self.collector
        return self.collector.replay.gather(numbers, horizon, weights)


def _lot(seed: int, step: int) -> float:
    return derive_seed(seed, "who plays", step) / 2**63


class ManyActors(DataSource):
    """Actors play side by side, here or on Dask workers, into a replay of sequences."""

    collector: ActorPool | None = None

    def __init__(self, layout: SequenceLayout) -> None:
        self._layout = layout

    def allocate(self, pair: ActivePassivePair, room: Room) -> None:
        layout, pool = self._layout, self.collector
        for agent in pair.passive.values():
            if agent.learner.online.memory_size and not agent.memories:
                agent.memories = Memories(layout, agent.learner.online.memory_size)
        if not pool or (pool.replay.device, pool.replay.packed) != (room.device, room.packed):
            options = {"device": room.device, "reward_clip": pair.reward_clip, "packed": room.packed}
            replay = SequenceReplay(pair.space, layout, pair.active.online.memory_size, **options)  # type: ignore[arg-type]
            if pool:
                pool.move_to(replay)
            else:
                pool = self.collector = self._new_pool(pair, replay, room)
        pool.remote_learner = room.remote_learner

    def _new_pool(self, pair: ActivePassivePair, replay: SequenceReplay, room: Room) -> ActorPool:
        layout, record = self._layout, pair.active.record
        spec = ActorSpec(pair.make_env, pair.seed, layout.actors, pair.epsilon.spread, layout.period)
        if isinstance(pair.collector_settings, DaskSettings):
            from tandemrl.acting.actors.dask_pool import DaskPool

            return DaskPool(spec, replay, record, pair.collector_settings)
        return EmbeddedPool(spec, replay, record, parallel=room.parallel)

    def recurrent_states(self, pair: ActivePassivePair) -> RecurrentStates:
        if not self.collector:
            return {}
        passive = {p.learner: p.memories for p in pair.passive.values() if p.started and p.memories}
        return {pair.active: self.collector.replay.memories} | passive

    def play(self, pair: ActivePassivePair, until: int) -> bool:
        assert self.collector
        if not pair.phase.collects:
            return True
        return self.collector.fill(until, self.recurrent_states(pair), pair.epsilon_at)

    def gather(
        self, pair: ActivePassivePair, numbers: np.ndarray, horizon: Horizon, weights: np.ndarray | None
    ) -> Sample:
        assert self.collector
        _, *passive = self.recurrent_states(pair).values()
        return self.collector.replay.gather(numbers, horizon, weights, passive)

    def after_update(self) -> None:
        assert self.collector
        self.collector.count_update()

    def pause(self) -> None:
        if self.collector:
            self.collector.pause()
