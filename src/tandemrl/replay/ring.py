"""A time-ordered ring of transitions that stores each frame once."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from tandemrl.envs import Space
from tandemrl.kernels.returns import look_ahead
from tandemrl.replay.batch import (
    ACTION,
    AGE,
    CONTINUES,
    ENDED,
    NEXT_ACTION,
    ONE_STEP,
    RETURNS,
    REWARD,
    Horizon,
    Transitions,
)
from tandemrl.replay.chunked import Chunked
from tandemrl.replay.frames import make_frames


def bytes_per_transition(space: Space, *, packed: bool = False) -> int:
    return ((packed and space.packed_bytes) or space.frame_bytes) + 4 * (RETURNS + 1)


class Replay(Chunked):
    """Holds the newest `capacity` transitions. They are numbered from 0 in the order of their arrival.

    Frames live on `device`. The few numbers per transition, which the host reads to find frames and
    writes when an episode ends, stay on the host and travel with each batch.

    Args:
        discounts: Monte-Carlo returns are kept for each of these.
        reward_clip: Rewards for learning are clipped to plus or minus this.
        packed: Frames stay on the host instead, compressed.
    """

    def __init__(
        self,
        space: Space,
        capacity: int,
        *,
        device: torch.device,
        discounts: Sequence[float],
        reward_clip: float | None = None,
        packed: bool = False,
    ) -> None:
        self.space, self.capacity, self.device, self.discounts = space, capacity, device, list(discounts)
        self.row_bytes = bytes_per_transition(space)
        self._clip = math.inf if reward_clip is None else reward_clip
        # Beyond the capacity: the frames before the oldest transition, and the one after the newest.
        self._slots = capacity + space.stack
        self.packed = packed
        self.frames = make_frames(space, self._slots + 1, device, packed=packed)
        self.frames.write(self._slots, np.zeros(space.frame, space.dtype))  # Pads an episode's first stacks.
        self._table = np.empty((self._slots, RETURNS + len(self.discounts)), np.float32)
        self._unknown = (-1.0, *[math.nan] * len(self.discounts))
        self._offsets = np.arange(1 - space.stack, 2)
        # By slot, the frame that ended an episode: the next episode's first frame takes its place.
        self._last_frames: dict[int, np.ndarray] = {}
        self._episode_start = 0
        # The numbers of the transitions at which an episode broke off.
        self._broken: set[int] = set()

    def __len__(self) -> int:
        return min(self.count, self.capacity)

    @property
    def nbytes(self) -> int:
        return self.frames.nbytes + self._table.nbytes + len(self._last_frames) * self.space.frame_bytes

    def observe(self, observation: np.ndarray) -> None:
        """Store the observation that the next transition starts from."""
        frame = observation[-1] if self.space.stack > 1 else observation
        self.frames.write(self.count % self._slots, frame)

    def add(self, action: int, observation: np.ndarray, reward: float, continues: bool, ended: bool) -> None:
        """Store an action and its outcome. After an episode's end, `observe` the next one's start."""
        slot, age = self.count % self._slots, self.count - self._episode_start
        clipped = min(max(reward, -self._clip), self._clip)
        self._table[slot] = (action, clipped, continues, ended, age, reward, *self._unknown)
        if age:
            self._table[slot - 1, NEXT_ACTION] = action
        self._last_frames.pop(slot, None)
        self.count += 1
        if ended:
            self._last_frames[slot] = np.array(observation[-1] if self.space.stack > 1 else observation)
            self._finish_episode(self.count)
        else:
            self.observe(observation)
        if self.count == self.spill_at:
            self.spill()

    def break_off(self, count: int, observation: np.ndarray) -> None:
        """The episode that had led to `observation` after `count` transitions did not go on.

        Its last transition is bootstrapped from, as at a cap, but its Monte-Carlo returns stay unknown.
        Exported chunks never change, so they do not show this: repeat the call after `extend`.
        """
        self._episode_start = max(self._episode_start, count)
        slot = (count - 1) % self._slots
        if count > self.count - len(self) and not self._table[slot, ENDED]:
            self._table[slot, ENDED] = 1
            self._last_frames[slot] = observation[-1] if self.space.stack > 1 else observation
            self._broken.add(count - 1)

    @property
    def items(self) -> int:
        return self.count

    def largest_reward(self, newest: int) -> float:
        """The greatest absolute reward for learning among the `newest` transitions."""
        slots = np.arange(self.count - min(newest, len(self)), self.count) % self._slots
        return float(np.abs(self._table[slots, REWARD]).max(initial=0))

    def choose(self, uniform: np.ndarray, window: int) -> np.ndarray:
        """One of the newest `window` transitions for each number in [0, 1) of `uniform`."""
        return self.count - 1 - (uniform * min(window, self.count)).astype(np.int64)

    def sample(self, uniform: np.ndarray, window: int, horizon: Horizon = ONE_STEP) -> Transitions:
        return self.gather(self.choose(uniform, window), horizon)

    def gather(
        self, numbers: np.ndarray, horizon: Horizon = ONE_STEP, weights: np.ndarray | None = None
    ) -> Transitions:
        """The horizon is shorter at an episode's end and at the newest transition."""
        slots = numbers % self._slots
        table = self._table.take(slots, axis=0)
        frames = self._frames(slots, table)
        if horizon.steps > 1:
            ahead = numbers + np.arange(horizon.steps)[:, None]
            rows = self._table.take(ahead % self._slots, axis=0)
            followed = (rows[..., ENDED] == 0) & (ahead + 1 < self.count)
            joined = look_ahead(rows[..., REWARD], rows[..., CONTINUES], followed, 1, *horizon)
            table[:, REWARD], table[:, CONTINUES], steps = (each[0] for each in joined)
            last = self._table.take(slots := (numbers + steps - 1) % self._slots, axis=0)
            table[:, NEXT_ACTION] = last[:, NEXT_ACTION]
            frames = torch.cat([frames[:, :-1], self._frames(slots, last)[:, 1:]], 1)
        if weights is not None:
            table = np.concatenate([table, weights[:, None]], 1, dtype=np.float32)
        if self.device.type == "cpu":
            return Transitions(frames, torch.from_numpy(table))
        return Transitions(frames.to(self.device), torch.as_tensor(table, device=self.device))

    def _frames(self, slots: np.ndarray, table: np.ndarray) -> torch.Tensor:
        """[B, stack + 1, *frame] the observation's frames, then the next frame."""
        rows = (slots[:, None] + self._offsets) % self._slots
        if self.space.stack > 1:
            rows[table[:, AGE, None] + self._offsets < 0] = self._slots
        frames = self.frames.read(rows)
        if len(ended := table[:, ENDED].nonzero()[0]):
            last = np.array([self._last_frames[slot] for slot in slots[ended].tolist()], self.space.dtype)
            if frames.is_cpu:
                frames.numpy()[ended, -1] = last  # Many times faster than torch's indexing.
            else:
                arrived = torch.as_tensor(last, device=self.device)
                for row, frame in zip(ended.tolist(), arrived, strict=True):
                    frames[row, -1] = frame
        return frames

    def oldest_needed(self, window: int) -> int:
        return max(0, self.count - window - self.space.stack + 1)

    def export(self, start: int, stop: int) -> dict[str, Any]:
        """Transitions `start` to `stop - 1`, less what later steps fill in, so that it never changes."""
        slots = np.arange(start, stop) % self._slots
        table = self._table[slots, :NEXT_ACTION]
        table[[number - start for number in self._broken if start <= number < stop], ENDED] = 0
        last = [self._last_frames[slot] for slot in slots[table[:, ENDED] > 0]]
        return {
            "start": start,
            "frames": self.frames.read(slots).cpu(),
            "table": torch.from_numpy(np.ascontiguousarray(table)),
            "last_frames": torch.from_numpy(np.array(last, self.space.dtype)),
        }

    def extend(self, chunk: dict[str, Any]) -> None:
        """Append exported transitions. After the last chunk, `observe` the current observation."""
        start, table = chunk["start"], chunk["table"].numpy()
        if start != self.count:
            assert self.count == 0, "chunks must be consecutive"
            self.count = self._episode_start = start
        last_frames = iter(chunk["last_frames"].numpy())
        # In pieces that fit the ring, since a chunk may be longer.
        for first in range(0, len(table), self.capacity):
            piece = table[first : first + self.capacity]
            numbers = self.count + np.arange(len(piece))
            slots = numbers % self._slots
            self.frames.write_many(slots, chunk["frames"][first : first + len(piece)].numpy())
            self._table[slots, :NEXT_ACTION] = piece
            self._table[slots, NEXT_ACTION:] = self._unknown
            follows = piece[:, AGE] > 0
            self._table[slots[follows] - 1, NEXT_ACTION] = piece[follows, ACTION]
            self.count += len(piece)
            for slot in slots.tolist():
                self._last_frames.pop(slot, None)
            for number in numbers[piece[:, ENDED] > 0].tolist():
                self._last_frames[number % self._slots] = next(last_frames).copy()
                self._finish_episode(number + 1)

    def _finish_episode(self, stop: int) -> None:
        """Fill in the returns of the episode that ends before transition `stop`. A cap ends them too."""
        # The age tells where it began if the episode before it broke off.
        by_age = stop - 1 - int(self._table[(stop - 1) % self._slots, AGE])
        start = max(self._episode_start, by_age, self.count - self.capacity)
        slots = np.arange(stop - 1, start - 1, -1) % self._slots
        steps = self._table[slots, REWARD : CONTINUES + 1].tolist()
        for column, gamma in enumerate(self.discounts, RETURNS):
            value = 0.0
            self._table[slots, column] = [
                value := reward + gamma * goes_on * value for reward, goes_on in steps
            ]
        self._episode_start = stop
