"""Several seeds' updates as one, which pays where a network is so small that calls cost more than sums."""

import dataclasses
import logging
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from tandemrl.execution.trial import identical, trial
from tandemrl.learner import Learner
from tandemrl.networks import MLP
from tandemrl.replay import Transitions
from tandemrl.update import Update

log = logging.getLogger(__name__)
Draws = Sequence[Sequence[Transitions]]

MAX_WIDTH = 128


def stacking_pays(learners: Sequence[Learner]) -> bool:
    networks = [learner.spec.network for learner in learners]
    return all(isinstance(net, MLP) and (net.width <= MAX_WIDTH or net.depth == 0) for net in networks)


def stacked(updates: Sequence[Update], draws: Draws) -> Callable[[Draws], Tensor] | None:
    """One update for pairs that differ only in their seed, if on `draws` it equals theirs bit for bit.

    Each learner's tensors become rows of its role's stacked ones, so the pairs notice nothing.
    """
    members = [learner for update in updates for learner in update.learners]
    expected = trial(members, lambda: torch.stack([u(draw) for u, draw in zip(updates, draws, strict=True)]))
    active, *passive = (_stack(role) for role in zip(*(update.learners for update in updates), strict=True))
    lessons = [
        lesson._replace(learner=each) for lesson, each in zip(updates[0].lessons, passive, strict=True)
    ]
    together = dataclasses.replace(updates[0], active=active, lessons=lessons)

    def run(draws: Draws) -> Tensor:
        batches = zip(*draws, strict=True)
        return together([Transitions(*map(torch.stack, zip(*seeds, strict=True))) for seeds in batches])

    if identical(trial(members, lambda: run(draws)), expected):
        return run
    log.warning("Updating these seeds one by one: on this hardware, stacking them would change the results.")
    return None


def _stack(learners: Sequence[Learner]) -> Learner:
    first = learners[0]
    tensors = {name: torch.stack([each.tensors[name] for each in learners]) for name in first.tensors}
    for row, learner in enumerate(learners):
        learner.bind({name: tensor[row] for name, tensor in tensors.items()})
    stack = Learner(first.spec, first.space, seed=0, fixed_layers=first.fixed_layers)
    stack.online.mixed_precision = stack.target.mixed_precision = first.online.mixed_precision
    stack.bind(tensors)
    return stack
