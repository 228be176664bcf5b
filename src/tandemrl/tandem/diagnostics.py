"""How the learners' values compare, measured on training batches. Nothing here changes a learner."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from torch import Tensor

from tandemrl.replay import Batch, Sample
from tandemrl.tandem.learner import Learner
from tandemrl.tandem.update import Update

# Measured before an iteration's first update, and every this many after it.
PERIOD = 32


class Values(NamedTuple):
    """A learner's [B, A] values in units of return, and the [B] actions that its rule chooses."""

    q: np.ndarray
    greedy: np.ndarray

    @classmethod
    def of(cls, q: Tensor, scores: Tensor) -> "Values":
        return cls(q.cpu().numpy().astype(np.float64), scores.argmax(-1).cpu().numpy())


def measure(update: Update, draw: Sequence[Sample]) -> None:
    """Add to each learner's record the diagnostics of the first batch that it is about to learn from."""
    seen: dict[int, tuple[Batch, Values]] = {}
    for position in {0, *(lesson.batches[0] for lesson in update.lessons)}:
        batch = update.batch(draw[position])
        seen[position] = batch, _values(update.active, batch)
    _add(update.active, own_values(seen[0][0], seen[0][1].q, gamma=update.active.spec.discount))
    for _, learner, positions, *_ in update.lessons:
        batch, active = seen[positions[0]]
        own = _values(learner, batch)
        _add(
            learner,
            own_values(batch, own.q, gamma=learner.spec.discount) | compare(passive=own, active=active),
        )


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
