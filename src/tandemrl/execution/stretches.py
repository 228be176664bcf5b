"""Passive learners never feed back, so they can follow the active side a stretch at a time.

The active side hands on each update's batches as they were drawn, so where a stretch is cut changes nothing.
"""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import torch

from tandemrl.tandem.diagnostics import Seen

# A stretch ends once its samples take this much room, or after this many handovers.
STRETCH_BYTES, LONGEST_STRETCH = 2**18, 64
# The same limits in the compiled loop, whose stretches cost one call each.
COMPILED_BYTES, LONGEST_COMPILED_STRETCH = 2**23, 1024
# A second core may lag by this many stretches.
_LAG = 4


class Handover(NamedTuple):
    """What followers need of one agent step at which they learn, or copy their target networks.

    Attributes:
        batches: The update's batches, with the active learner's outputs that are read. None: no update.
        seen: For each pair, what the diagnostics compare with, if they are due.
    """

    step: int
    batches: Any = None
    seen: Sequence[Seen] = ()


Consume = Callable[[Sequence[Handover]], None]


class InTurn:
    """Gives `consume` the handovers in order, in stretches of `length`, on the active side's own thread.

    A full stretch waits for the next handover or `catch_up`, so that a GPU can choose actions first.
    """

    def __init__(self, consume: Consume, length: int) -> None:
        self._consume, self._length = consume, length
        self._stretch: list[Handover] = []

    def hand_on(self, handover: Handover) -> None:
        if len(self._stretch) >= self._length:
            self.catch_up()
        self._stretch.append(handover)

    def catch_up(self) -> None:
        """After this, the followers have made all their updates."""
        stretch, self._stretch = self._stretch, []
        self._consume(stretch)

    def close(self) -> None:
        """Release what the lane holds."""


class SecondCore(InTurn):
    """Its stretches are one handover long, so that the two cores end at the same time."""

    def __init__(self, consume: Consume) -> None:
        super().__init__(consume, 1)
        self._thread = ThreadPoolExecutor(1, initializer=_compute_like_the_first_thread)
        self._running: deque[Future[None]] = deque()

    def hand_on(self, handover: Handover) -> None:
        self._running.append(self._thread.submit(self._consume, [handover]))
        if len(self._running) > _LAG:
            self._running.popleft().result()

    def catch_up(self) -> None:
        while self._running:
            self._running.popleft().result()

    def close(self) -> None:
        self._thread.shutdown()


def _compute_like_the_first_thread() -> None:
    """These settings belong to a thread, and the first two change the last bits."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    np.seterr(over="ignore", invalid="ignore")
