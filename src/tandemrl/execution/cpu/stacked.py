"""Several seeds' updates as one, which pays where a network is so small that calls cost more than sums."""

import dataclasses
import logging
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from tandemrl.execution.cpu import NarrowPasses
from tandemrl.execution.trial import identical, trial
from tandemrl.replay import Sample, Transitions
from tandemrl.replay.batch import CONTINUES
from tandemrl.tandem.learner import Learner
from tandemrl.tandem.pair import ActivePassivePair
from tandemrl.tandem.update import Draws, Update

log = logging.getLogger(__name__)

_PROBES = 8


def is_narrow(pair: ActivePassivePair) -> bool:
    """Whether its batches and networks are of the kind that gains from stacking."""
    plain = not (pair.grid or pair.sampler.priorities)
    return plain and all(
        NarrowPasses.suits(each.online) and not each.spec.optimizer.clip_norm for each in pair.everyone
    )


def stacking_pays(pair: ActivePassivePair) -> bool:
    """Foreign code could mix the seeds in ways that no trial reveals."""
    return is_narrow(pair) and not any(learner.foreign for learner in pair.everyone)


def stacked(updates: Sequence[Update], draws: Draws) -> Callable[[Draws], Tensor] | None:
    """One update for pairs that differ only in their seed, if it equals theirs bit for bit.

    Each learner's tensors become rows of its role's stacked ones, so the pairs notice nothing.
    """
    members = [learner for update in updates for learner in update.learners]
    expected = _probe(members, draws, lambda d: torch.stack([u(x) for u, x in zip(updates, d, strict=True)]))
    active, *passive = (_stack(role) for role in zip(*(update.learners for update in updates), strict=True))
    lessons = [
        lesson._replace(learner=each) for lesson, each in zip(updates[0].lessons, passive, strict=True)
    ]
    together = dataclasses.replace(updates[0], active=active, lessons=lessons)

    def run(draws: Draws) -> Tensor:
        batches = zip(*draws, strict=True)
        return together([Transitions(*map(torch.stack, zip(*seeds, strict=True))) for seeds in batches])

    if identical(_probe(members, draws, run), expected):
        return run
    log.warning("Updating these seeds one by one: on this hardware, stacking them would change the results.")
    return None


def _probe(learners: Sequence[Learner], like: Draws, run: Callable[[Draws], Tensor]) -> list[Tensor]:
    """A trial on made-up weights and batches. Real ones can hide a difference behind zeros, and would give
    a resumed run another verdict.
    """
    generator = torch.Generator().manual_seed(0)

    def made_up(batch: Sample) -> Transitions:
        frames, table = (torch.rand(tensor.shape, generator=generator) for tensor in batch)
        table[:, CONTINUES] = 1
        return Transitions(frames if batch.frames.is_floating_point() else frames.round(), table)

    def updates() -> Tensor:
        for learner in learners:
            learner.tensors["online"].uniform_(-0.2, 0.2, generator=generator)
            learner.restore(learner.tensors | learner.spec.optimizer.initial_state(learner.tensors["online"]))
            learner.sync_target()
        return torch.stack([run([list(map(made_up, draw)) for draw in like]) for _ in range(_PROBES)])

    return trial(learners, updates)


def _stack(learners: Sequence[Learner]) -> Learner:
    first = learners[0]
    tensors = {name: torch.stack([each.tensors[name] for each in learners]) for name in first.tensors}
    for row, learner in enumerate(learners):
        learner.bind({name: tensor[row] for name, tensor in tensors.items()})
    stack = Learner(first.spec, first.space, seed=0, fixed_layers=first.fixed_layers)
    stack.bind(tensors)
    return stack
