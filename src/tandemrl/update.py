"""The tandem update, written once. Every way of executing it runs this code."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from tandemrl.learner import Learner
from tandemrl.replay import Batch, Transitions

# For each seed, the batches of one update.
Draws = Sequence[Sequence[Transitions]]


class Lesson(NamedTuple):
    """What one passive learner does in an update: a step on each of `batches`, by position in the draw."""

    name: str
    learner: Learner
    batches: tuple[int, ...]
    tied_layers: int
    plays: bool


@dataclass(frozen=True)
class Update:
    """One step of the active learner on a draw's first batch, and the passive learners' steps.

    It reads nothing on the host and takes no branch that depends on data, so it can be captured.
    """

    active: Learner
    active_learns: bool
    lessons: Sequence[Lesson]
    discounts: Sequence[float]

    @property
    def learners(self) -> list[Learner]:
        return [self.active, *(lesson.learner for lesson in self.lessons)]

    @property
    def steps(self) -> list[tuple[str, Learner]]:
        """Whose loss each column of the result is."""
        passive = [(lesson.name, lesson.learner) for lesson in self.lessons for _ in lesson.batches]
        return [("active", self.active), *passive] if self.active_learns else passive

    def batches(self, draw: Sequence[Transitions]) -> list[Batch]:
        return [Batch(transitions, self.active.encoder, self.discounts) for transitions in draw]

    def __call__(self, draw: Sequence[Transitions]) -> Tensor:
        """Returns [2 * steps]: each step's loss, and the share of its batch that it could use."""
        batches = self.batches(draw)
        active = [self.active.outputs(batch) for batch in batches]
        results: list[Tensor] = []
        if self.active_learns:
            own = self.active.outputs(batches[0], learning=True)
            results += self.active.backward(batches[0], own, active[0])
            active[0].known = {name: output.detach() for name, output in own.known.items()}
        for _, learner, positions, *_ in self.lessons:
            for position in positions:
                batch = batches[position]
                results += learner.backward(batch, learner.outputs(batch, learning=True), active[position])
                learner.step()
        if self.active_learns:
            self.active.step()  # Last, so that the passive losses saw the weights from before it.
            for lesson in self.lessons:
                if lesson.tied_layers:
                    lesson.learner.copy_layers(self.active, lesson.tied_layers)
        return torch.stack(results, -1) if results else batches[0].reward[..., :0]
