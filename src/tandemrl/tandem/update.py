"""The tandem update, written once. Every way of executing it runs this code."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, cast

import torch
from torch import Tensor

from tandemrl.algorithms.outputs import KeptOutputs, Outputs
from tandemrl.replay import Batch, Sample, SequenceBatch, Transitions
from tandemrl.tandem.learner import Learner

SHARED = "shared"


class Draw(NamedTuple):
    """The samples of one update, by name, and the agent step at which they were drawn."""

    step: int | Tensor
    samples: dict[str, Sample]

    @property
    def shared(self) -> Sample:
        return self.samples[SHARED]


class PassiveStep(NamedTuple):
    """What one passive learner does in an update.

    Attributes:
        batches: The names of the samples on each of which it takes a step.
        extra: The names of the further samples that its algorithm reads in each step.
    """

    name: str
    learner: Learner
    batches: tuple[str, ...]
    extra: tuple[str, ...]
    tied_layers: int


class BatchFormat(NamedTuple):
    """How samples become batches. Sequences come with a recurrent state for each of `recurrent`."""

    discounts: Sequence[float]
    rescales: bool
    burn_in: int
    recurrent: Sequence[Learner]


def extra_names(name: str, learner: Learner) -> tuple[str, ...]:
    return tuple(f"{name}/extra {index}" for index in range(learner.spec.algorithm.extra_batches))


@dataclasses.dataclass(frozen=True)
class Update:
    """One step of the active learner on the shared batch, and the passive learners' steps.

    With pure learners it reads nothing on the host and takes no branch on data, so it can be captured.

    Attributes:
        priorities: If given, it gets the active learner's new priorities for the shared batch.
        kept: By batch, the active learner's outputs that passive learners will read later.
    """

    active: Learner
    active_learns: bool
    passive: Sequence[PassiveStep]
    format: BatchFormat
    priorities: Tensor | None = None
    kept: Mapping[str, Collection[str]] = dataclasses.field(default_factory=dict)

    def __call__(self, draw: Draw) -> Tensor:
        return self.learn(self.read(draw))

    def read(self, draw: Draw) -> dict[str, Outputs]:
        """Each batch of the draw, with the active learner's outputs on it, which are computed on demand."""
        return {name: self.active.outputs(self.batch(each, draw.step)) for name, each in draw.samples.items()}

    def learn(self, active: Mapping[str, Outputs]) -> Tensor:
        """Returns [2 * steps]: each step's loss, and the share of its batch that it could use."""
        shared, spec = active[SHARED], self.active.spec
        results: list[Tensor] = []
        if self.active_learns:
            extra = [active[name].batch for name in extra_names("active", self.active)]
            own = self.active.outputs(shared.batch, learning=True, extra=extra)
            results += self.active.backward(shared.batch, own, shared)
            shared.known = {name: output.detach() for name, output in own.known.items()}
        if self.priorities is not None:
            errors = spec.algorithm.errors(shared.batch, shared, gamma=spec.discount)
            self.priorities.copy_(shared.batch.priorities(errors))
        for step in self.passive:
            for name in step.batches:
                results += _passive_step(step.learner, active[name], [active[n].batch for n in step.extra])
        if self.kept:
            self.keep(active)
        if self.active_learns:
            self.active.step(shared.batch)  # Last, so that passive losses see the weights from before it.
            self.active.average_target()
        for step in self.passive:
            if step.tied_layers and self.active_learns:
                step.learner.copy_layers(self.active, step.tied_layers)
            step.learner.average_target()
        return torch.stack(results, -1) if results else shared.batch.reward[..., :0]

    def keep(self, active: Mapping[str, Outputs]) -> dict[str, Outputs]:
        """What passive learners need in order to learn from these batches later."""
        kept = {name: KeptOutputs(outputs, self.kept.get(name, ())) for name, outputs in active.items()}
        return cast(dict[str, Outputs], kept)

    def split(self, followers: Collection[str]) -> tuple["Update", "Update"]:
        """The update without the passive learners called `followers`, and their part of it."""
        later = [step for step in self.passive if step.name in followers]
        kept: dict[str, set[str]] = {}
        for step in later:
            if outputs := step.learner.spec.algorithm.active_outputs:
                for name in step.batches:
                    kept.setdefault(name, set()).update(outputs)
        now = [step for step in self.passive if step.name not in followers]
        return dataclasses.replace(self, passive=now, kept=kept), Update(
            self.active, False, later, self.format
        )

    def batch(self, sample: Sample, step: int | Tensor = 0) -> Batch:
        encoder, (discounts, rescales, burn_in, recurrent) = self.active.encoder, self.format
        if isinstance(sample, Transitions):
            return Batch(sample, encoder, discounts, rescales=rescales, step=step)
        sizes = {learner: learner.online.memory_size for learner in recurrent}
        return SequenceBatch(sample, encoder, sizes, burn_in=burn_in, rescales=rescales, step=step)

    @property
    def learners(self) -> list[Learner]:
        return [self.active, *(step.learner for step in self.passive)]

    @property
    def steps(self) -> list[tuple[str, Learner]]:
        """Whose loss each column of the result is."""
        passive = [(step.name, step.learner) for step in self.passive for _ in step.batches]
        return [("active", self.active), *passive] if self.active_learns else passive


def _passive_step(learner: Learner, active: Outputs, extra: Sequence[Batch]) -> tuple[Tensor, Tensor]:
    batch = active.batch
    try:
        results = learner.backward(batch, learner.outputs(batch, learning=True, extra=extra), active)
        learner.step(batch)
    except Exception:
        if learner.pure or learner.tensors["online"].isfinite().all():
            raise
        # The user's code has refused the numbers of a learner that has diverged, which is a result.
        return batch.reward.new_full((), torch.nan), batch.reward.new_ones(())
    return results
