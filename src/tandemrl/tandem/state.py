"""All of a pair's state as one dictionary of tensors and plain values."""

from __future__ import annotations

import copy
from typing import TYPE_CHECKING, Any

import torch

from tandemrl.errors import ConfigError
from tandemrl.replay.chunked import Chunked
from tandemrl.tandem.sources import Room

if TYPE_CHECKING:
    from tandemrl.tandem.pair import ActivePassivePair


def state_dict(pair: ActivePassivePair) -> dict[str, Any]:
    if pair.collector is None:
        _allocate(pair, 0)
    passive = {
        name: {"agent": agent.state_dict(), "stored": _chunks(agent.stored, agent.window)}
        if agent.started
        else None
        for name, agent in pair.passive.items()
    }
    active = copy.deepcopy(pair.active_state_dict())
    return {"active": active, "replay": _chunks(pair.replay, pair.window), "passive": passive}


def load_state_dict(pair: ActivePassivePair, state: dict[str, Any]) -> None:
    if state["passive"].keys() != pair.passive.keys():
        raise ConfigError(
            f"This state is of the passive learners {list(state['passive'])}, but the pair has "
            f"{list(pair.passive)}. Make the pair as it was made then."
        )
    if pair.collector:
        pair.forget()
    _allocate(pair, state["active"]["step"])
    for chunk in state["replay"]:
        pair.replay.extend(chunk)
    pair.load_active_state_dict(copy.deepcopy(state["active"]))
    for name, agent in pair.passive.items():
        if saved := state["passive"][name]:
            for chunk in saved["stored"]:
                assert agent.stored is not None
                agent.stored.extend(chunk)
            agent.load_state_dict(saved["agent"])


def _allocate(pair: ActivePassivePair, steps: int) -> None:
    """On the CPU. Training moves the pair to its own device."""
    pair.allocate(Room(torch.device("cpu"), steps, packed=pair.space.packed_bytes is not None))


def _chunks(rows: Chunked | None, window: int) -> list[dict[str, Any]]:
    if rows is None:
        return []
    return [rows.export(start, stop) for start, stop in rows.spans(rows.oldest_needed(window))]
