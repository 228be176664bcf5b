"""How much memory a pair needs, known before any is allocated."""

import math

from tandemrl.errors import ConfigError
from tandemrl.replay import bytes_per_transition
from tandemrl.tandem.learner import Learner
from tandemrl.tandem.pair import ActivePassivePair

# The rest of a GPU is for activations, graphs and its context.
GPU_SHARE = 0.8
_EMULATOR_BYTES = 2 * 2**20


def packs(pair: ActivePassivePair, steps: int, *, gpu_memory: int | None) -> bool:
    """Whether frames are compressed on the host: wherever they can be, unless they fit a GPU as they are."""
    raw = replay_bytes(pair, steps, packed=False) + passive_bytes(pair, steps, packed=False)
    fits = gpu_memory is not None and raw <= GPU_SHARE * gpu_memory
    return pair.space.packed_bytes is not None and not fits


def replay_bytes(pair: ActivePassivePair, steps: int, *, packed: bool) -> int:
    """The shared replay and its batches, in a run of `steps`."""
    rows = (
        pair.sequence_layout.rows * pair.sequence_layout.actors
        if pair.sequence_layout
        else min(pair.window, steps)
    )
    priorities = pair.sampler.priorities.nbytes if pair.sampler.priorities else 0
    return (
        rows * bytes_per_transition(pair.space, packed=packed)
        + priorities
        + _memories(pair, pair.active)
        + _working(pair)
    )


def _batch_bytes(pair: ActivePassivePair) -> int:
    """Of a batch of sequences: as drawn, stacked and encoded. Single transitions are too small to count."""
    settings = pair.replay_settings
    return (
        6 * settings.batch_size * settings.span * math.prod(pair.space.shape) if pair.sequence_layout else 0
    )


def _working(pair: ActivePassivePair) -> int:
    """With sequences: the shared batch, about as much for convolutions, the dense units, and emulators."""
    if not pair.sequence_layout:
        return 0
    units = sum(shape[0] for shape in pair.active.online.shapes if len(shape) == 2)
    activations = 16 * units * pair.replay_settings.batch_size * pair.replay_settings.span
    return (
        2 * _batch_bytes(pair)
        + activations
        + (pair.sequence_layout.actors * _EMULATOR_BYTES if pair.space.packed_bytes else 0)
    )


def _memories(pair: ActivePassivePair, learner: Learner) -> int:
    return 4 * learner.online.memory_size * pair.sequence_layout.sequences if pair.sequence_layout else 0


def passive_bytes(pair: ActivePassivePair, steps: int, *, packed: bool) -> int:
    """What the passive learners add: their tensors and memories, their datasets, and their own play."""
    agents = pair.passive.values()
    own = sum(min(agent.window, steps) for agent in agents if agent.settings.own_data)
    own += sum(dataset.steps for dataset in pair.datasets.values())
    tensors = sum(tensor.nbytes for agent in agents for tensor in agent.learner.tensors.values())
    tensors += sum(_memories(pair, agent.learner) for agent in agents)
    batches = sum(
        p.settings.updates - p.shares_batch + p.learner.spec.algorithm.extra_batches for p in agents
    )
    return batches * _batch_bytes(pair) + own * bytes_per_transition(pair.space, packed=packed) + tensors


def active_bytes(pair: ActivePassivePair) -> int:
    return sum(tensor.nbytes for tensor in pair.active.tensors.values())


def check_memory(
    pair: ActivePassivePair,
    steps: int,
    *,
    host_memory: int,
    gpu_memory: int | None,
    host: str = "this machine",
) -> bool:
    """Refuse a pair that does not fit, and say whether it `packs`.

    `replay.capacity` counts in full; a larger passive replay counts as far as the run can fill it.
    """
    packed = packs(pair, steps, gpu_memory=gpu_memory)
    available, where = (host_memory, host) if packed or gpu_memory is None else (gpu_memory, "the GPU")
    each, capacity = bytes_per_transition(pair.space, packed=packed), pair.replay_settings.capacity
    shared = replay_bytes(pair, steps, packed=packed)
    smallest = capacity * bytes_per_transition(pair.space, packed=True)
    needed = max(shared, smallest) + passive_bytes(pair, steps, packed=packed) + active_bytes(pair)
    if where == host:  # A save copies the learners' tensors, and then makes bytes of the copy.
        needed += 2 * sum(tensor.nbytes for each in pair.everyone for tensor in each.tensors.values())
    if needed > available:
        key, value = ("replay.capacity", capacity)
        if (
            _batch_bytes(pair) * max([1, *(p.settings.updates for p in pair.passive.values())])
            > capacity * each
        ):
            key, value = "replay.batch_size", pair.replay_settings.batch_size
        elif min(pair.window, steps) > capacity:
            key, value = "passive.replay_capacity", pair.window
        if 2 * active_bytes(pair) > max(shared, smallest):
            raise ConfigError(
                f"With its networks, this run needs {needed / 1e9:,.1f} GB of memory, but {where} has "
                f"{available / 1e9:,.1f} GB. Lower network.width or network.depth, or use more memory."
            )
        for source, dataset in pair.datasets.items():
            if dataset.steps > value:
                raise ConfigError(
                    f"With passive.dataset={source}, this run needs {needed / 1e9:,.1f} GB of memory, but "
                    f"{where} has {available / 1e9:,.1f} GB. Use fewer episodes, or more memory."
                )
        raise ConfigError(
            f"With {key}={value}, this run needs {needed / 1e9:,.1f} GB of memory ({each:,} bytes a "
            f"transition), but {where} has {available / 1e9:,.1f} GB. Lower {key}, or use more memory."
        )
    return packed
