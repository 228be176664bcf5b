"""A time-ordered ring of transitions that stores each frame once."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from tandemrl.envs import Space
from tandemrl.kernels import ring
from tandemrl.kernels.ring import ACTION, AGE, ENDED, NEXT_ACTION, RETURNS, REWARD
from tandemrl.replay.batch import ONE_STEP, Horizon, Transitions
from tandemrl.replay.chunked import Chunked
from tandemrl.replay.frames import HostFrames, make_frames

_SMALL_FRAME_BYTES = 1024


def has_small_frames(space: Space) -> bool:
    """Vectors so short that each transition can have room for a last one, which lets kernels read them."""
    return len(space.shape) == 1 and space.frame_bytes <= _SMALL_FRAME_BYTES


def bytes_per_transition(space: Space, *, packed: bool = False) -> int:
    frames = 2 if has_small_frames(space) else 1
    return frames * ((packed and space.packed_bytes) or space.frame_bytes) + 4 * (RETURNS + 1)


class Replay(Chunked):
    """Holds the newest `capacity` transitions. They are numbered from 0 in the order of their arrival.

    Frames live on `device`. The few numbers per transition, which the host reads to find frames and
    writes when an episode ends, stay on the host and travel with each batch.

    Args:
        discounts: Monte-Carlo returns are kept for each of these.
        reward_clip: Rewards for learning are clipped to plus or minus this.
        packed: Frames stay on the host instead, compressed.

    Attributes:
        ring: All of it as kernels take it, if its frames are small and on the host.
        episode_start: The number of the running episode's first transition.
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
        self._clip = math.inf if reward_clip is None else float(reward_clip)
        # Beyond the capacity: the frames before the oldest transition, and the one after the newest.
        self._slots = capacity + space.stack
        self.packed = packed
        self.frames = make_frames(space, self._slots + 1, device, packed=packed)
        self.frames.write(self._slots, np.zeros(space.frame, space.dtype))  # Pads an episode's first stacks.
        self._table = np.empty((self._slots, RETURNS + len(self.discounts)), np.float32)
        self._unknown = (-1.0, *[math.nan] * len(self.discounts))
        self._offsets = np.arange(1 - space.stack, 2)
        # By slot, the frame that ended an episode: the next episode's first frame takes its place.
        self._last_frames: dict[int, np.ndarray] | np.ndarray = {}
        self._gammas = np.array(self.discounts, float)
        self.ring: ring.Ring | None = None
        if has_small_frames(space) and isinstance(self.frames, HostFrames):
            self._last_frames = np.empty((self._slots, *space.frame), space.dtype)
            self.ring = ring.Ring(self._table, self.frames.array, self._last_frames, self._gammas, self._clip)
        self.episode_start = 0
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
        slot, age = self.count % self._slots, self.count - self.episode_start
        ring.add(
            self._table, self.count, age, int(action), float(reward), bool(continues), bool(ended), self._clip
        )
        self._forget_last_frame(slot)
        self.count += 1
        if ended:
            self._last_frames[slot] = np.array(observation[-1] if self.space.stack > 1 else observation)
            self._finish_episode(self.count)
        else:
            self.observe(observation)
        if self.count == self.spill_at:
            self.spill()

    def take_over(self, count: int, episode_start: int) -> None:
        """Kernels have added transitions to `ring`, up to `count`."""
        self.count, self.episode_start = count, episode_start
        if self.count == self.spill_at:
            self.spill()

    def _forget_last_frame(self, slot: int) -> None:
        if isinstance(self._last_frames, dict):
            self._last_frames.pop(slot, None)

    def break_off(self, count: int, observation: np.ndarray) -> None:
        """The episode that had led to `observation` after `count` transitions did not go on.

        Its last transition is bootstrapped from, as at a cap, but its Monte-Carlo returns stay unknown.
        Exported chunks never change, so they do not show this: repeat the call after `extend`.
        """
        self.episode_start = max(self.episode_start, count)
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
        numbers = np.empty(len(uniform), np.int64)
        ring.choose(uniform, self.count, window, numbers)
        return numbers

    def sample(self, uniform: np.ndarray, window: int, horizon: Horizon = ONE_STEP) -> Transitions:
        return self.gather(self.choose(uniform, window), horizon)

    def gather(
        self, numbers: np.ndarray, horizon: Horizon = ONE_STEP, weights: np.ndarray | None = None
    ) -> Transitions:
        """The horizon is shorter at an episode's end and at the newest transition."""
        table = np.empty((len(numbers), self._table.shape[1]), np.float32)
        slots = np.empty((2, len(numbers)), np.int64)
        ring.gather_rows(self._table, self.count, numbers, horizon.steps, float(horizon.gamma), table, slots)
        if self.ring:
            pairs = np.empty((len(numbers), 2, *self.space.frame), self.space.dtype)
            ring.gather_frames(self.ring, slots, pairs)
            frames = torch.from_numpy(pairs)
        else:
            frames = self._frames(slots[0], table)
            if horizon.steps > 1:
                frames = torch.cat([frames[:, :-1], self._frames(slots[1], self._table[slots[1]])[:, 1:]], 1)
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
            self.count = self.episode_start = start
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
                self._forget_last_frame(slot)
            for number in numbers[piece[:, ENDED] > 0].tolist():
                self._last_frames[number % self._slots] = next(last_frames).copy()
                self._finish_episode(number + 1)

    def _finish_episode(self, stop: int) -> None:
        """Fill in the returns of the episode that ends before transition `stop`. A cap ends them too."""
        # The age tells where it began if the episode before it broke off.
        by_age = stop - 1 - int(self._table[(stop - 1) % self._slots, AGE])
        start = max(self.episode_start, by_age, self.count - self.capacity)
        ring.fill_returns(self._table, start, stop, self._gammas)
        self.episode_start = stop
