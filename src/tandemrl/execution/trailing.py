"""Passive learners never feed back, so their updates can lag behind the play, to the same result."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

import torch
from torch import Tensor

from tandemrl.tandem.update import Draws, Update

# On a CPU, a smaller dense network's time goes to Python, which runs one thread at a time.
FEWEST_WEIGHTS = 200_000


def split(update: Update) -> tuple[Update, Update] | None:
    """The part that must keep up with the play, and one of about as many steps that may trail it."""
    trailing, steps = [], 0
    for lesson in update.lessons:
        bound = lesson.learner.spec.algorithm.reads_active or lesson.learner.foreign
        free = not (bound or lesson.plays or lesson.tied_layers)
        network = lesson.learner.online
        large = network.torso or not network.flat.is_cpu or len(network.flat) >= FEWEST_WEIGHTS
        if free and large and 2 * steps < len(update.steps):
            trailing.append(lesson)
            steps += len(lesson.batches)
    if not trailing:
        return None
    leading = [lesson for lesson in update.lessons if lesson not in trailing]
    return (
        dataclasses.replace(update, lessons=leading),
        dataclasses.replace(update, lessons=trailing, active_learns=False, priorities=None),
    )


class Trailer(ABC):
    """Calls `run` on the draws that it is given, in order, but later."""

    def __init__(self, run: Callable[[Draws], Tensor]) -> None:
        self._run = run

    @abstractmethod
    def submit(self, draws: Draws) -> None: ...

    @abstractmethod
    def wait(self) -> None:
        """After this, whatever reads the learners sees all their updates."""

    @abstractmethod
    def losses(self) -> list[Tensor]:
        """What `run` has returned since the last call."""

    def close(self) -> None:
        self.wait()


class SecondCore(Trailer):
    def __init__(self, run: Callable[[Draws], Tensor]) -> None:
        super().__init__(run)
        self._thread = ThreadPoolExecutor(1, initializer=_compute_like_the_first)
        self._results: list[Future[Tensor]] = []

    def submit(self, draws: Draws) -> None:
        self._results.append(self._thread.submit(self._run, draws))

    def wait(self) -> None:
        if self._results:
            self._results[-1].result()

    def losses(self) -> list[Tensor]:
        results, self._results = self._results, []
        return [result.result() for result in results]

    def close(self) -> None:
        self._thread.shutdown()


def _compute_like_the_first() -> None:
    """Both settings belong to a thread, and both change the last bits."""
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)


class Deferred(Trailer):
    """Holds an update back until `wait` queues it, so that a GPU can choose the next actions first."""

    def __init__(self, run: Callable[[Draws], Tensor]) -> None:
        super().__init__(run)
        self._held: Draws | None = None
        self._results: list[Tensor] = []

    def submit(self, draws: Draws) -> None:
        self.wait()
        self._held = draws

    def wait(self) -> None:
        draws, self._held = self._held, None
        if draws:
            self._results.append(self._run(draws))

    def losses(self) -> list[Tensor]:
        self.wait()
        results, self._results = self._results, []
        return results
