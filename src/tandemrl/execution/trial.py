"""Trying an update without keeping its effect, to check a fast path against the plain one."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from tandemrl.tandem.learner import Learner


def trial(learners: Sequence[Learner], run: Callable[[], Tensor]) -> list[Tensor]:
    """What `run` returns, then every tensor of `learners` after it. The learners are left as they were."""
    before = [learner.snapshot() for learner in learners]
    try:
        result = run().clone()
        return [
            result,
            *(tensor for learner in learners for tensor in map(torch.clone, learner.tensors.values())),
        ]
    finally:
        for learner, snapshot in zip(learners, before, strict=True):
            learner.restore(snapshot)


def identical(a: Sequence[Tensor], b: Sequence[Tensor]) -> bool:
    return all(x.allclose(y, rtol=0, atol=0, equal_nan=True) for x, y in zip(a, b, strict=True))
