"""Passive learners on a second core. They never feed back, so they can lag behind, to the same result."""

import dataclasses
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import torch
from torch import Tensor

from tandemrl.passes import NarrowPasses
from tandemrl.replay import Transitions
from tandemrl.update import Update


def split(update: Update) -> tuple[Update, Update] | None:
    """The part that must keep up with the play, and one of about as many steps that may trail it.

    A narrow network stays: its time goes to Python, which runs one thread at a time.
    """
    trailing, steps = [], 0
    for lesson in update.lessons:
        free = not (lesson.plays or lesson.tied_layers or lesson.learner.spec.algorithm.reads_active)
        if free and not NarrowPasses.suits(lesson.learner.online) and 2 * steps < len(update.steps):
            trailing.append(lesson)
            steps += len(lesson.batches)
    if not trailing:
        return None
    leading = [lesson for lesson in update.lessons if lesson not in trailing]
    return (
        dataclasses.replace(update, lessons=leading),
        dataclasses.replace(update, lessons=trailing, active_learns=False),
    )


class Trailer:
    """Runs an update on each draw that it is given, in order, on a thread of its own."""

    def __init__(self, update: Update) -> None:
        self._update = update
        self._thread = ThreadPoolExecutor(1, initializer=torch.set_flush_denormal, initargs=(True,))
        self._results: list[Future[Tensor]] = []

    def submit(self, draw: Sequence[Transitions]) -> None:
        self._results.append(self._thread.submit(self._update, draw))

    def wait(self) -> None:
        if self._results:
            self._results[-1].result()

    def losses(self) -> Tensor:
        """What the updates since the last call returned, stacked."""
        results, self._results = self._results, []
        return torch.stack([result.result() for result in results])

    def close(self) -> None:
        self._thread.shutdown()
