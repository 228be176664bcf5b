"""Faults that the command reports as a short message, without a traceback."""

import difflib
import errno
import logging
from collections.abc import Iterable
from functools import cache

warn_once = cache(logging.getLogger("tandemrl").warning)


class TandemError(Exception):
    """A fault whose message tells the user what happened and what to do."""


class ConfigError(TandemError, ValueError):
    """A setting that cannot work. Raised before training starts."""


class CheckpointError(TandemError):
    """A stored run that cannot be read or continued."""


class BusyError(TandemError):
    """A run folder that another process is writing."""


class DivergenceError(TandemError):
    """A learner whose loss or weights stopped being finite."""

    def __init__(self, *, learner: str, step: int, seed: int, quantity: str = "loss") -> None:
        super().__init__(
            f"The {learner} learner diverged: its {quantity} stopped being finite at step {step} "
            f"(seed {seed}). No later result was recorded. Try a lower learning rate for it."
        )
        self.learner, self.step, self.seed, self.quantity = learner, step, seed, quantity


def is_full_disk(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def describe(error: BaseException) -> str:
    """One paragraph for the user."""
    if isinstance(error, TandemError):
        return str(error)
    if isinstance(error, OSError) and is_full_disk(error):
        return (
            f"The disk is full, or a quota is reached ({error.strerror}). The last checkpoint is intact: "
            "free some space, and repeat the command to continue from it."
        )
    return f"{type(error).__name__}: {error}"


def suggestion(typed: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest of `choices`, or else all of them."""
    choices = sorted(choices)
    nearest = difflib.get_close_matches(typed, choices, n=1, cutoff=0.6 if len(choices) < 30 else 0)
    return f"Did you mean {nearest[0]}?" if nearest else f"Choose from: {', '.join(choices)}."
