"""What is saved piece by piece as it grows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import Any

CHUNK_BYTES = 16 * 2**20


class Chunked(ABC):
    """A ring of rows that are numbered from 0 as they arrive, and never change once exported."""

    count = 0
    # How many rows it holds, and the size of one.
    capacity: int
    row_bytes: int
    # Called once `count` reaches `spill_at`, so that rows can be saved before they are overwritten.
    spill: Callable[[], None]
    spill_at = -1

    @abstractmethod
    def oldest_needed(self, window: int) -> int:
        """The first row to export so that the newest `window` transitions can be rebuilt."""

    @abstractmethod
    def export(self, start: int, stop: int) -> dict[str, Any]: ...

    @abstractmethod
    def extend(self, chunk: dict[str, Any]) -> None:
        """Append exported rows. The first chunk may start anywhere."""

    def spans(self, start: int) -> Iterator[tuple[int, int]]:
        """The start and stop of each chunk, from row `start` to the latest."""
        length = max(1, CHUNK_BYTES // self.row_bytes)
        return ((first, min(first + length, self.count)) for first in range(start, self.count, length))

    def take_from(self, other: "Chunked", window: int) -> None:
        """Fill this empty one."""
        for start, stop in other.spans(other.oldest_needed(window)):
            self.extend(other.export(start, stop))
