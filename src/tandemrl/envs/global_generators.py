"""Seeding the global generators of NumPy, `random` and torch, from which some environments draw."""

import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np


def seed_globals(seed: int) -> None:
    np.random.seed(seed % 2**32)
    random.seed(seed)
    if torch := sys.modules.get("torch"):  # An environment that uses torch has imported it.
        torch.default_generator.manual_seed(seed)


@contextmanager
def same_draws() -> Iterator[None]:
    """For constructors: a maze that one draws is the same in every copy, and so in every evaluation."""
    with ExitStack() as stack:
        stack.callback(np.random.set_state, np.random.get_state(legacy=False))
        stack.callback(random.setstate, random.getstate())
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_rng_state, torch.get_rng_state())
        seed_globals(0)
        yield
