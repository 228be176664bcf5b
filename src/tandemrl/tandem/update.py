"""The tandem update, written once. Every way of executing it runs this code."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from tandemrl.replay import Batch, Sample, SequenceBatch, Transitions
from tandemrl.tandem.learner import Learner

# For each seed, the batches of one update.
Draws = Sequence[Sequence[Sample]]


class PassiveStep(NamedTuple):
    """What one passive learner does in an update: a step on each of `batches`, by position in the draw.

    `extra` are those that its algorithm reads besides.
    """

    name: str
    learner: Learner
    batches: tuple[int, ...]
    extra: tuple[int, ...]
    tied_layers: int
    plays: bool


class Reading(NamedTuple):
    """How samples become batches. `remembering` are the learners whose memories come with sequences."""

    discounts: Sequence[float]
    rescales: bool
    burn_in: int
    remembering: Sequence[Learner]


@dataclass(frozen=True)
class Update:
    """One step of the active learner on a draw's first batch, and the passive learners' steps.

    It reads nothing on the host and takes no branch that depends on data, so it can be captured.
    The active learner's new priorities for that batch go into `priorities`, if that is given.
    """

    active: Learner
    active_learns: bool
    lessons: Sequence[PassiveStep]
    reading: Reading
    priorities: Tensor | None

    @property
    def learners(self) -> list[Learner]:
        return [self.active, *(lesson.learner for lesson in self.lessons)]

    @property
    def steps(self) -> list[tuple[str, Learner]]:
        """Whose loss each column of the result is."""
        passive = [(lesson.name, lesson.learner) for lesson in self.lessons for _ in lesson.batches]
        return [("active", self.active), *passive] if self.active_learns else passive

    def batch(self, sample: Sample) -> Batch:
        encoder, (discounts, rescales, burn_in, remembering) = self.active.encoder, self.reading
        if isinstance(sample, Transitions):
            return Batch(sample, encoder, discounts, rescales=rescales)
        sizes = {learner: learner.online.memory_size for learner in remembering}
        return SequenceBatch(sample, encoder, sizes, burn_in=burn_in, rescales=rescales)

    def __call__(self, draw: Sequence[Sample]) -> Tensor:
        """Returns [2 * steps]: each step's loss, and the share of its batch that it could use."""
        batches, spec = list(map(self.batch, draw)), self.active.spec
        active = [self.active.outputs(batch) for batch in batches]
        results: list[Tensor] = []
        if self.active_learns:
            extra = batches[1 : 1 + spec.algorithm.extra_batches]
            own = self.active.outputs(batches[0], learning=True, extra=extra)
            results += self.active.backward(batches[0], own, active[0])
            active[0].known = {name: output.detach() for name, output in own.known.items()}
        if self.priorities is not None:
            errors = spec.algorithm.errors(batches[0], active[0], gamma=spec.discount)
            self.priorities.copy_(batches[0].priorities(errors))
        for _, learner, positions, further, *_ in self.lessons:
            for position in positions:
                batch = batches[position]
                own = learner.outputs(batch, learning=True, extra=[batches[each] for each in further])
                results += learner.backward(batch, own, active[position])
                learner.step(batch)
        if self.active_learns:
            self.active.step(batches[0])  # Last, so that the passive losses saw the weights from before it.
            for lesson in self.lessons:
                if lesson.tied_layers:
                    lesson.learner.copy_layers(self.active, lesson.tied_layers)
        return torch.stack(results, -1) if results else batches[0].reward[..., :0]
