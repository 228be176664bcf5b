"""How the learners' values compare, measured on training batches. Nothing here changes a learner."""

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
    batch, values = seen[SHARED]
    _add(update.active, own_values(batch, values.q, gamma=update.active.spec.discount))
    return seen


def measure_passive(update: Update, seen: Seen) -> None:
    """Add each passive learner's diagnostics on the first batch that it is about to learn from."""
    for step in update.passive:
        learner, (batch, active) = step.learner, seen[step.batches[0]]
        own = _values(learner, batch)
        metrics = own_values(batch, own.q, gamma=learner.spec.discount)
        _add(learner, metrics | compare(passive=own, active=active))


def own_values(batch: Batch, q: np.ndarray, *, gamma: float) -> dict[str, np.ndarray]:
    """Per transition: the value of the action taken and, in finished episodes, its Monte-Carlo error."""
    taken = q[np.arange(len(q)), batch.transitions(batch.action).cpu().numpy()]
    if not batch.has_returns:
        return {"mean_q": taken}
    returns, known = (tensor.cpu().numpy() for tensor in batch.monte_carlo_return(gamma))
    return {"mean_q": taken, "mc_error": np.abs(returns - taken)[known]}


def compare(*, passive: Values, active: Values) -> dict[str, np.ndarray]:
    """Per state."""
    chosen = np.arange(len(passive.q)), passive.greedy
    return {
        "argmax_disagreement": passive.greedy != active.greedy,
        "overestimation": passive.q.max(1) - active.q.max(1),
        "overestimation_greedy": passive.q[chosen] - active.q[chosen],
    }


def _values(learner: Learner, batch: Batch) -> Values:
    outputs = learner.outputs(batch)
    scores = learner.spec.algorithm.scores(q := outputs.q, outputs.heads)
    return Values.of(batch.transitions(batch.unscaled(q)), batch.transitions(scores))


def _add(learner: Learner, metrics: dict[str, np.ndarray]) -> None:
    for name, values in metrics.items():
        if len(values):
            learner.record.add(name, [(float(values.sum()) / len(values), len(values))])
