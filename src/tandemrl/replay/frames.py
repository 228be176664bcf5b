"""Where a replay's frames lie: as they are on the host or on a GPU, or compressed on the host."""

import sys
from abc import ABC, abstractmethod

import numpy as np
import torch
import zstandard
from torch import Tensor

from tandemrl.envs import Space


class Frames(ABC):
    """Numbered slots. A slot is read only after it has been written."""

    def __init__(self, space: Space, slots: int, device: torch.device) -> None:
        self._space, self._device = space, device

    @property
    @abstractmethod
    def nbytes(self) -> int: ...

    @abstractmethod
    def write(self, slot: int, frame: np.ndarray) -> None: ...

    @abstractmethod
    def read(self, slots: np.ndarray) -> Tensor:
        """A copy, [*slots.shape, *frame], on the device where the frames lie."""

    def write_many(self, slots: np.ndarray, frames: np.ndarray) -> None:
        for slot, frame in zip(slots.tolist(), frames, strict=True):
            self.write(slot, frame)


class HostFrames(Frames):
    def __init__(self, space: Space, slots: int, device: torch.device) -> None:
        super().__init__(space, slots, device)
        self.array = np.empty((slots, *space.frame), space.dtype)

    @property
    def nbytes(self) -> int:
        return self.array.nbytes

    def write(self, slot: int, frame: np.ndarray) -> None:
        self.array[slot] = frame

    def write_many(self, slots: np.ndarray, frames: np.ndarray) -> None:
        self.array[slots] = frames

    def read(self, slots: np.ndarray) -> Tensor:
        return torch.from_numpy(self.array.take(slots, axis=0))


class DeviceFrames(Frames):
    """New frames wait on the host, and travel together when they are next needed."""

    _MOST_WAITING = 1024

    def __init__(self, space: Space, slots: int, device: torch.device) -> None:
        super().__init__(space, slots, device)
        self._frames = torch.empty((slots, *space.frame), dtype=getattr(torch, space.dtype), device=device)
        self._waiting: dict[int, np.ndarray] = {}

    @property
    def nbytes(self) -> int:
        return self._frames.nbytes

    def write(self, slot: int, frame: np.ndarray) -> None:
        self._waiting[slot] = np.array(frame, self._space.dtype)
        if len(self._waiting) >= self._MOST_WAITING:
            self._flush()

    def read(self, slots: np.ndarray) -> Tensor:
        self._flush()
        return self._frames[torch.as_tensor(slots, device=self._device)]

    def _flush(self) -> None:
        if self._waiting:
            frames = torch.as_tensor(np.array(list(self._waiting.values())), device=self._device)
            slots = list(self._waiting)
            if slots == list(range(slots[0], slots[0] + len(slots))):  # As a rule; it saves a transfer.
                self._frames[slots[0] : slots[-1] + 1] = frames
            else:
                self._frames[torch.tensor(slots, device=self._device)] = frames
            self._waiting.clear()


class PackedFrames(Frames):
    """Lossless. Each frame is compressed against the first that is not blank, which shows the background."""

    def __init__(self, space: Space, slots: int, device: torch.device) -> None:
        super().__init__(space, slots, device)
        self._packed = [b""] * slots  # Empty for a blank frame.
        self._codec: tuple[zstandard.ZstdCompressor, zstandard.ZstdDecompressor] | None = None
        self._blank = bytes(space.frame_bytes)

    @property
    def nbytes(self) -> int:
        return sys.getsizeof(self._packed) + sum(map(sys.getsizeof, filter(None, self._packed)))

    def write(self, slot: int, frame: np.ndarray) -> None:
        if (data := frame.tobytes()) == self._blank:
            self._packed[slot] = b""
            return
        if self._codec is None:
            first = zstandard.ZstdCompressionDict(data, zstandard.DICT_TYPE_RAWCONTENT)
            self._codec = zstandard.ZstdCompressor(1, first), zstandard.ZstdDecompressor(first)
        # Copied, since the result keeps the room that it was given, which is more than the raw frame's.
        self._packed[slot] = bytes(memoryview(self._codec[0].compress(data)))

    def read(self, slots: np.ndarray) -> Tensor:
        packed, codec = (self._packed[slot] for slot in slots.ravel().tolist()), self._codec
        data = bytearray().join(codec[1].decompress(x) if codec and x else self._blank for x in packed)
        frames = np.frombuffer(data, self._space.dtype)
        return torch.from_numpy(frames.reshape(*slots.shape, *self._space.frame))


def make_frames(space: Space, slots: int, device: torch.device, *, packed: bool) -> Frames:
    kind = PackedFrames if packed else HostFrames if device.type == "cpu" else DeviceFrames
    return kind(space, slots, device)
