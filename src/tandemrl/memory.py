"""How much memory a pair needs, known before any is allocated."""

from tandemrl.errors import ConfigError
from tandemrl.pair import ActivePassivePair
from tandemrl.replay import bytes_per_transition


def replay_bytes(pair: ActivePassivePair, steps: int) -> int:
    """The shared replay, in a run of `steps`."""
    return min(pair.window, steps) * bytes_per_transition(pair.space)


def passive_bytes(pair: ActivePassivePair, steps: int) -> int:
    """What the passive learners add: their tensors, and the replays of their own play."""
    agents = pair.passive.values()
    own = sum(min(agent.window, steps) for agent in agents if agent.settings.own_data)
    tensors = sum(tensor.nbytes for agent in agents for tensor in agent.learner.tensors.values())
    return own * bytes_per_transition(pair.space) + tensors


def active_bytes(pair: ActivePassivePair) -> int:
    return sum(tensor.nbytes for tensor in pair.active.tensors.values())


def check_memory(pair: ActivePassivePair, steps: int, *, available: int, where: str) -> None:
    """`replay.capacity` counts in full; a larger passive replay counts as far as the run can fill it."""
    each, capacity = bytes_per_transition(pair.space), pair.replay_settings.capacity
    shared = max(replay_bytes(pair, steps), capacity * each)
    needed = shared + passive_bytes(pair, steps) + active_bytes(pair)
    if needed > available:
        key, value = ("replay.capacity", capacity)
        if shared > capacity * each:
            key, value = "passive.replay_capacity", pair.window
        raise ConfigError(
            f"With {key}={value}, this run needs {needed / 1e9:,.1f} GB of memory ({each:,} bytes a "
            f"transition), but {where} has {available / 1e9:,.1f} GB. Lower {key}, or use more memory."
        )
