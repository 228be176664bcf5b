"""Faults that the command reports as a short message, without a traceback."""

import difflib
from collections.abc import Iterable


class TandemError(Exception):
    """A fault whose message tells the user what happened and what to do."""


class ConfigError(TandemError, ValueError):
    """A setting that cannot work. Raised before training starts."""


class CheckpointError(TandemError):
    """A stored run that cannot be read or continued."""


class DivergenceError(TandemError):
    """A learner whose loss or weights stopped being finite."""

    def __init__(self, *, learner: str, step: int, seed: int, quantity: str = "loss") -> None:
        super().__init__(
            f"The {learner} learner diverged: its {quantity} stopped being finite at step {step} "
            f"(seed {seed}). No later result was recorded. Try a lower optimizer.lr."
        )
        self.learner, self.step, self.seed, self.quantity = learner, step, seed, quantity


def suggestion(typed: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest of `choices`, or else all of them."""
    choices = sorted(choices)
    nearest = difflib.get_close_matches(typed, choices, n=1, cutoff=0.6 if len(choices) < 30 else 0)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(choices)}."
