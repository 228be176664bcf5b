"""What runs on a Dask worker: a group that stays there from one round to the next."""

from __future__ import annotations

import io
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
import zstandard

from tandemrl.acting.actors.group import ActorGroup, ActorRow, ActorSpec
from tandemrl.envs import Space
from tandemrl.utils.runtime import runtime

if TYPE_CHECKING:
    from tandemrl.tandem.learner import Learner

# A group that has not played for this long belongs to a learner that was killed.
_ABANDONED_SECONDS = 6 * 3600


class Request(NamedTuple):
    """Play `rows` rows from row `start`. Of this `run`'s groups, those in `keep` belong on the worker."""

    run: str
    spec: ActorSpec
    learners: Sequence[Callable[[], Learner]]
    members: range
    start: int
    rows: int
    epsilon: float
    keep: list[range]


class Rollout(NamedTuple):
    """`frames` is one compressed stream, row after row. `memories` is by row, where sequences start."""

    frames: bytes
    table: np.ndarray
    memories: dict[int, list[np.ndarray]]
    seconds: float
    is_new: bool


@dataclass
class _Resident:
    group: ActorGroup
    learners: list[Learner]
    memories: list[np.ndarray]
    used: float


_residents: dict[tuple[str, range], _Resident] = {}


def play(request: Request, weights: list[np.ndarray]) -> Rollout:
    """A group that is not here, or is not where the request starts, begins new episodes."""
    key = request.run, request.members
    resident = _residents.get(key)
    is_new = resident is None or resident.group.row != request.start
    forget(request.run, [each for each in request.keep if not (is_new and each == request.members)])
    with runtime(torch.device("cpu"), 1):
        if is_new or resident is None:
            learners = [make() for make in request.learners]
            memories = [
                np.zeros((len(request.members), each.policy.memory_size), np.float32) for each in learners
            ]
            group = ActorGroup(request.spec, request.members, start=request.start, parallel=False)
            resident = _residents[key] = _Resident(group, learners, memories, 0)
        resident.used = time.monotonic()
        for learner, flat in zip(resident.learners, weights, strict=True):
            learner.tensors["online"].numpy()[:] = flat
        policies, tables, stored = [learner.policy for learner in resident.learners], [], {}
        with zstandard.ZstdCompressor(1).stream_writer(frames := io.BytesIO(), closefd=False) as stream:
            for index in range(request.rows):
                row = resident.group.step(policies, resident.memories, request.epsilon)
                stream.write(row.frames.tobytes())
                tables.append(row.table)
                if row.memories:
                    stored[index] = row.memories
    return Rollout(frames.getvalue(), np.array(tables), stored, time.monotonic() - resident.used, is_new)


def unpacked(rollouts: Sequence[Rollout], space: Space) -> Iterator[ActorRow]:
    """The rows of all groups' rollouts, side by side. Only one row at a time is uncompressed."""
    streams = [zstandard.ZstdDecompressor().stream_reader(each.frames) for each in rollouts]
    sizes = [each.table.shape[1] * space.frame_bytes for each in rollouts]
    for index, table in enumerate(np.hstack([each.table for each in rollouts])):
        data = b"".join(stream.read(size) for stream, size in zip(streams, sizes, strict=True))
        stored = [each.memories[index] for each in rollouts if index in each.memories]
        memories = [np.vstack(parts) for parts in zip(*stored, strict=True)]
        yield ActorRow(np.frombuffer(data, space.dtype).reshape(-1, *space.frame), table, memories or None)


def forget(run: str, keep: list[range]) -> None:
    """Close this run's other groups, and abandoned ones."""
    for (owner, members), resident in list(_residents.items()):
        if members not in keep if owner == run else time.monotonic() - resident.used > _ABANDONED_SECONDS:
            _residents.pop((owner, members), resident).group.close()
