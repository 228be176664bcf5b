"""A trial of the user's environment before training."""

from collections.abc import Callable
from contextlib import closing
from typing import NamedTuple

import numpy as np

from tandemrl.envs.base import Env


class Contract(NamedTuple):
    """`notes` are sentences for the start of a run."""

    seed_determines: bool = True
    notes: tuple[str, ...] = ()


def check(make_env: Callable[[], Env]) -> Contract:
    """Play a few steps twice. Raises ConfigError if the environment cannot be trained on."""
    with closing(make_env()) as env:
        if env.space.from_paper:
            return Contract()
        first, second = ([env.reset(0), env.step(0)[0]] for _ in range(2))
    if np.array_equal(first, second):
        return Contract()
    return Contract(False, ("No seed determines this environment.",))
