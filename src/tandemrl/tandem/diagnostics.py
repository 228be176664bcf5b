"""How the learners' values compare, measured on training batches. Nothing here changes a learner."""

from functools import reduce
from typing import NamedTuple

import numpy as np
from torch import Tensor

from tandemrl.replay import Batch
from tandemrl.tandem.learner import Learner
from tandemrl.tandem.update import SHARED, Draw, Update

# Measured before an iteration's first update, and every this many after it.
PERIOD = 32


class Values(NamedTuple):
    """A learner's [B, A] values in units of return, and the [B] actions that its rule chooses."""

    q: np.ndarray
    greedy: np.ndarray

    @classmethod
    def of(cls, q: Tensor, scores: Tensor) -> "Values":
        return cls(q.cpu().numpy().astype(np.float64), scores.argmax(-1).cpu().numpy())


# By the name of a sample: its batch, and the active learner's values on that.
Seen = dict[str, tuple[Batch, Values]]


def measure_active(update: Update, draw: Draw) -> Seen:
    """Add the active learner's diagnostics to its record, before it learns from `draw`."""
    seen = {}
    for name in {SHARED, *(step.batches[0] for step in update.passive)}:
        batch = update.batch(draw.samples[name])
        seen[name] = batch, _values(update.active, batch)
    add(update.active, *seen[SHARED])
    return seen


def measure_passive(update: Update, seen: Seen) -> None:
    """Add each passive learner's diagnostics on the first batch that it is about to learn from."""
    for step in update.passive:
        learner, (batch, active) = step.learner, seen[step.batches[0]]
        add(learner, batch, _values(learner, batch), active)


def add(learner: Learner, batch: Batch, own: Values, active: Values | None = None) -> None:
    """Add to its record. A first axis before the batch's holds several updates' batches, in order."""
    taken = _pick(own.q, batch.transitions(batch.action).cpu().numpy())
    if not taken.size:
        return
    metrics = {"mean_q": taken} | (compare(passive=own, active=active) if active else {})
    for name, values in metrics.items():
        learner.record.tally(name, values.sum(-1), values.size)
    if batch.has_returns:
        returns, known = (tensor.cpu().numpy() for tensor in batch.monte_carlo_return(learner.spec.discount))
        learner.record.tally("mc_error", np.where(known, np.abs(returns - taken), 0).sum(-1), known.sum())


def compare(*, passive: Values, active: Values) -> dict[str, np.ndarray]:
    """Per state."""
    return {
        "argmax_disagreement": passive.greedy != active.greedy,
        "overestimation": _highest(passive.q) - _highest(active.q),
        "overestimation_greedy": _pick(passive.q - active.q, passive.greedy),
    }


def _pick(q: np.ndarray, action: np.ndarray) -> np.ndarray:
    return q.ravel()[np.arange(0, q.size, q.shape[-1]).reshape(action.shape) + action]


def _highest(q: np.ndarray) -> np.ndarray:
    """NumPy's `max` is slow along a short last axis."""
    return reduce(np.maximum, np.moveaxis(q, -1, 0))


def _values(learner: Learner, batch: Batch) -> Values:
    outputs = learner.outputs(batch)
    scores = learner.spec.algorithm.scores(q := outputs.q, outputs.heads)
    return Values.of(batch.transitions(batch.unscaled(q)), batch.transitions(scores))
