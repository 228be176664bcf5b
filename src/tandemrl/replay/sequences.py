"""The play of many actors, from which overlapping sequences are read.

A row holds one observation of each actor, and what followed. An episode's last observation has a row too,
with the action -1, so that a recurrent network can value it. A row starts a transition only if the next one's
age is above 0; so an episode may also break off, as when its actor dies.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from tandemrl.envs import Space
from tandemrl.kernels.returns import look_ahead
from tandemrl.kernels.ring import ACTION, AGE, CONTINUES, NEXT_ACTION, RAW_REWARD, REWARD
from tandemrl.replay.batch import Horizon
from tandemrl.replay.chunked import Chunked
from tandemrl.replay.frames import make_frames
from tandemrl.replay.sequence_batch import FOLLOWING, WEIGHT, Sequences
from tandemrl.settings import ReplaySettings


class SequenceLayout:
    """Every `period` rows, each actor starts a sequence. They are numbered by start, then by actor."""

    def __init__(self, settings: ReplaySettings, actors: int, stack: int) -> None:
        self.settings, self.actors, self.period = settings, actors, settings.period
        starts = max(1, settings.capacity // (actors * self.period))
        self.sequences = starts * actors
        self.rows = starts * self.period + settings.span + stack

    def complete(self, rows: int) -> int:
        """How many sequences end within the first `rows`."""
        return self.actors * max(0, (rows - self.settings.span) // self.period + 1)

    def starts(self, start: int, stop: int) -> np.ndarray:
        """Which starts, counted from 0, fall on these rows."""
        return np.arange(-(-start // self.period), -(-stop // self.period))


class _Rows(Chunked):
    def __init__(self, layout: SequenceLayout) -> None:
        self.layout, self.capacity = layout, layout.rows

    def oldest_needed(self, window: int) -> int:
        beyond = max(0, window - self.layout.settings.capacity) // self.layout.actors
        return max(0, self.count - self.layout.rows - beyond)


class Memories(_Rows):
    """What one network remembered of each actor's play: `current`ly, and at each sequence's start."""

    def __init__(self, layout: SequenceLayout, size: int) -> None:
        super().__init__(layout)
        self.current = np.zeros((layout.actors, size), np.float32)
        self._stored = np.zeros((layout.rows // layout.period + 1, layout.actors, size), np.float32)
        self.row_bytes = self.current.nbytes // layout.period + 1

    def add(self, before: np.ndarray | None) -> None:
        """Count a row. If sequences start there, `before` is the memory that it was played from."""
        if before is not None:
            self._stored[self.count // self.layout.period % len(self._stored)] = before
        self.count += 1

    def read(self, starts: np.ndarray, actors: np.ndarray) -> np.ndarray:
        return self._stored[starts % len(self._stored), actors]

    def export(self, start: int, stop: int) -> dict[str, Any]:
        stored = self._stored[self.layout.starts(start, stop) % len(self._stored)]
        return {"start": start, "stop": stop, "memories": torch.from_numpy(stored)}

    def extend(self, chunk: dict[str, Any]) -> None:
        starts, room = self.layout.starts(chunk["start"], chunk["stop"]), len(self._stored)
        self._stored[starts[-room:] % room] = chunk["memories"][-room:].numpy()
        self.count = chunk["stop"]


class SequenceReplay(_Rows):
    """Each frame is stored once. `memories` are the active learner's."""

    def __init__(
        self,
        space: Space,
        layout: SequenceLayout,
        memory_size: int,
        *,
        device: torch.device,
        reward_clip: float | None,
        packed: bool,
    ) -> None:
        super().__init__(layout)
        self.space, self.device, self.packed = space, device, packed
        self.memories = Memories(layout, memory_size)
        self.frames = make_frames(space, layout.rows * layout.actors, device, packed=packed)
        self.row_bytes = layout.actors * (space.frame_bytes + 4 * NEXT_ACTION) + self.memories.row_bytes
        self._table = np.empty((layout.rows, layout.actors, NEXT_ACTION), np.float32)
        self._clip = math.inf if reward_clip is None else reward_clip

    def add(self, frames: np.ndarray, table: np.ndarray, memory: np.ndarray | None) -> None:
        """One row. `table` [actors, columns] has raw rewards only."""
        self.memories.add(memory)
        self._write(frames, table)
        if self.count == self.spill_at:
            self.spill()

    def _write(self, frames: np.ndarray, table: np.ndarray) -> None:
        slot, actors = self.count % self.layout.rows, self.layout.actors
        self.frames.write_many(np.arange(slot * actors, (slot + 1) * actors), frames)
        self._table[slot] = table
        self._table[slot, :, REWARD] = table[:, RAW_REWARD].clip(-self._clip, self._clip)
        self.count += 1

    @property
    def items(self) -> int:
        """Sequences so far."""
        return self.layout.complete(self.count)

    def largest_reward(self, newest: int) -> float:
        """The greatest absolute reward for learning in the rows that hold the `newest` transitions."""
        rows = min(2 * newest // self.layout.actors + 1, self.count, self.layout.rows)
        slots = np.arange(self.count - rows, self.count) % self.layout.rows
        return float(np.abs(self._table[slots, :, REWARD]).max(initial=0))

    def choose(self, uniform: np.ndarray, window: int) -> np.ndarray:
        return self.items - 1 - (uniform * min(self.layout.sequences, self.items)).astype(np.int64)

    def gather(
        self,
        numbers: np.ndarray,
        horizon: Horizon,
        weights: np.ndarray | None,
        others: Sequence[Memories] = (),
    ) -> Sequences:
        """With the active learner's memories, then the `others`."""
        layout, stack = self.layout, self.space.stack
        burn_in, length = layout.settings.burn_in, layout.settings.sequence_length
        starts, actors = np.divmod(numbers, layout.actors)
        rows = (starts * layout.period + np.arange(1 - stack, layout.settings.span)[:, None]).clip(
            0
        ) % layout.rows
        table = np.zeros((layout.settings.span, len(numbers), WEIGHT + 1), np.float32)
        table[..., :NEXT_ACTION] = self._table[rows[stack - 1 :], actors]
        trained, real = table[burn_in:-1], table[burn_in + 1 :, :, AGE] > 0
        followed = np.concatenate([real[1:], np.zeros_like(real[:1])])
        trained[..., REWARD], trained[..., CONTINUES], steps = look_ahead(
            trained[..., REWARD], trained[..., CONTINUES], followed, length, *horizon
        )
        following = (np.arange(length)[:, None] + steps) * len(numbers) + np.arange(len(numbers))
        trained[..., FOLLOWING] = following
        trained[..., NEXT_ACTION] = table[burn_in:, :, ACTION].reshape(-1)[following]
        trained[..., WEIGHT] = real if weights is None else real * weights
        memories = np.hstack([each.read(starts, actors) for each in (self.memories, *others)])
        frames = self.frames.read(rows * layout.actors + actors).to(self.device)
        return Sequences(frames, *(torch.as_tensor(each, device=self.device) for each in (table, memories)))

    def export(self, start: int, stop: int) -> dict[str, Any]:
        rows = np.arange(start, stop) % self.layout.rows
        frames = self.frames.read(rows[:, None] * self.layout.actors + np.arange(self.layout.actors)).cpu()
        return self.memories.export(start, stop) | {
            "frames": frames,
            "table": torch.from_numpy(self._table[rows]),
        }

    def extend(self, chunk: dict[str, Any]) -> None:
        self.count = chunk["start"]
        self.memories.extend(chunk)
        for frames, table in zip(chunk["frames"].numpy(), chunk["table"].numpy(), strict=True):
            self._write(frames, table)
