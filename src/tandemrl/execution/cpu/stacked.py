"""Several seeds' updates as one, which pays where a network is so small that calls cost more than sums."""

import dataclasses
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from tandemrl.errors import warn_once
from tandemrl.execution.trial import identical, trial
from tandemrl.kernels.ring import CONTINUES
from tandemrl.replay import Sample, Transitions
from tandemrl.tandem.learner import Learner
from tandemrl.tandem.update import Draw, Update

_PROBES = 8


def stack_updates(updates: Sequence[Update], draws: Sequence[Draw]) -> Update | None:
    """One update for pairs that differ only in their seed, if it equals theirs bit for bit.

    Each learner's tensors become rows of its role's stacked ones, so the pairs notice nothing.
    """
    members = [learner for update in updates for learner in update.learners]
    expected = _probe(members, draws, lambda d: torch.stack([u(x) for u, x in zip(updates, d, strict=True)]))
    active, *passive = (_stack(role) for role in zip(*(update.learners for update in updates), strict=True))
    steps = [step._replace(learner=each) for step, each in zip(updates[0].passive, passive, strict=True)]
    together = dataclasses.replace(updates[0], active=active, passive=steps)
    try:
        if identical(_probe(members, draws, lambda d: together(stack_draws(d))), expected):
            return together
        reason = "it would change the results"
    except (RuntimeError, IndexError, ValueError) as error:  # A loss that counts axes from the first.
        reason = str(error).partition("\n")[0]
    warn_once(f"These seeds are updated one by one, since they cannot be stacked: {reason}")
    return None


def stack_draws(draws: Sequence[Draw]) -> Draw:
    samples: dict[str, Sample] = {}
    for name in draws[0].samples:
        samples[name] = Transitions(*map(torch.stack, zip(*(d.samples[name] for d in draws), strict=True)))
    return Draw(draws[0].step, samples)


def _probe(
    learners: Sequence[Learner], like: Sequence[Draw], run: Callable[[Sequence[Draw]], Tensor]
) -> list[Tensor]:
    """A trial on made-up weights and batches. Real ones can hide a difference behind zeros, and would give
    a resumed run another verdict.
    """
    generator = torch.Generator().manual_seed(0)

    def made_up(sample: Sample) -> Sample:
        frames, table = (torch.rand(tensor.shape, generator=generator) for tensor in sample)
        table[:, CONTINUES] = 1
        return Transitions(frames if sample.frames.is_floating_point() else frames.round(), table)

    def draws() -> list[Draw]:
        return [Draw(1, {name: made_up(each) for name, each in draw.samples.items()}) for draw in like]

    def updates() -> Tensor:
        for learner in learners:
            weights = learner.tensors["online"].uniform_(-0.2, 0.2, generator=generator)
            fresh = learner.spec.optimizer.initial_state(weights) | {"target": weights}
            learner.restore(learner.snapshot() | fresh)
        return torch.stack([run(draws()) for _ in range(_PROBES)])

    return trial(learners, updates)


def _stack(learners: Sequence[Learner]) -> Learner:
    first = learners[0]
    tensors = {name: torch.stack([each.tensors[name] for each in learners]) for name in first.tensors}
    for row, learner in enumerate(learners):
        learner.bind({name: tensor[row] for name, tensor in tensors.items()})
    stack = Learner(first.spec, first.space, seed=0, fixed_layers=first.fixed_layers)
    stack.bind(tensors, first.route)
    return stack
