"""Giving a pair its environments and replays, on a device."""

from functools import partial

import torch

from tandemrl.acting.actors.group import ActorSpec
from tandemrl.acting.actors.pool import ActorPool, EmbeddedPool
from tandemrl.acting.collector import Collector
from tandemrl.replay import Replay, SequenceReplay
from tandemrl.replay.sequences import Memories, SequenceLayout
from tandemrl.settings import DaskSettings
from tandemrl.tandem.pair import ActivePassivePair


def allocate(
    pair: ActivePassivePair,
    device: torch.device,
    *,
    steps: int,
    mixed_precision: bool = False,
    packed: bool = False,
    parallel: bool = False,
) -> None:
    """Make the environments, and room on `device` for a run that ends at step `steps`.

    If `parallel`, actors' emulators may use other cores.
    """
    new_replay = partial(
        Replay,
        pair.space,
        device=device,
        discounts=pair.discounts,
        reward_clip=pair.reward_clip,
        packed=packed,
    )

    def collector(old: Collector | ActorPool | None, window: int, role: str) -> Collector:
        assert not isinstance(old, ActorPool)
        capacity = max(1, min(window, steps), old.replay.capacity if old else 0)
        if old is None:
            return Collector(pair.make_env(), new_replay(capacity), seed=pair.seed, role=role)
        if (old.replay.device, old.replay.capacity, old.replay.packed) != (device, capacity, packed):
            old.move_to(new_replay(capacity))
        return old

    pair.active.to(device, mixed_precision=mixed_precision)
    if pair.grid:
        _set_up_actors(pair, pair.grid, device, packed=packed, parallel=parallel)
    else:
        pair.collector = collector(pair.collector, pair.window, "active")
    for agent in pair.passive.values():
        agent.learner.to(device, mixed_precision=mixed_precision)
        if agent.settings.own_data:
            agent.collector = collector(agent.collector, agent.window, "passive")
        if agent.settings.dataset:
            agent.dataset = pair.datasets[agent.settings.dataset].loaded(new_replay, key=(device, packed))
        if pair.grid and agent.learner.online.memory_size:
            agent.memories = agent.memories or Memories(pair.grid, agent.learner.online.memory_size)


def _set_up_actors(
    pair: ActivePassivePair, grid: SequenceLayout, device: torch.device, *, packed: bool, parallel: bool
) -> None:
    if pair.collector and (pair.replay.device, pair.replay.packed) == (device, packed):
        return
    size, record = pair.active.online.memory_size, pair.active.record
    replay = SequenceReplay(
        pair.space, grid, size, device=device, reward_clip=pair.reward_clip, packed=packed
    )
    spec = ActorSpec(pair.make_env, pair.seed, grid.actors, pair.epsilon.spread, grid.period)
    if isinstance(pair.collector, ActorPool):
        pair.collector.move_to(replay)
    elif isinstance(pair.collector_settings, DaskSettings):
        from tandemrl.acting.actors.dask_pool import DaskPool

        pair.collector = DaskPool(spec, replay, record, pair.collector_settings)
    else:
        pair.collector = EmbeddedPool(spec, replay, record, parallel=parallel)
