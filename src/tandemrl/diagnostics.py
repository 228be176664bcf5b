"""How the learners' values compare, measured on training batches. Nothing here changes a learner."""

from collections.abc import Sequence

import numpy as np

from tandemrl.learner import Learner
from tandemrl.replay import Batch, Transitions
from tandemrl.update import Update

# Measured before an iteration's first update, and every this many after it.
PERIOD = 32


def measure(update: Update, draw: Sequence[Transitions]) -> None:
    """Add to each learner's record the diagnostics of the first batch that it is about to learn from."""
    seen: dict[int, tuple[Batch, np.ndarray]] = {}
    for position in {0, *(lesson.batches[0] for lesson in update.lessons)}:
        (batch,) = update.batches([draw[position]])
        seen[position] = batch, _q(update.active, batch)
    _add(update.active, own_values(*seen[0], gamma=update.active.spec.discount))
    for _, learner, positions, *_ in update.lessons:
        batch, active_q = seen[positions[0]]
        q = _q(learner, batch)
        _add(
            learner,
            own_values(batch, q, gamma=learner.spec.discount) | compare(passive_q=q, active_q=active_q),
        )


def own_values(batch: Batch, q: np.ndarray, *, gamma: float) -> dict[str, np.ndarray]:
    """Per transition: the value of the action taken and, in finished episodes, its Monte-Carlo error."""
    taken = q[np.arange(len(q)), batch.action.cpu().numpy()]
    returns, known = (tensor.cpu().numpy() for tensor in batch.monte_carlo_return(gamma))
    return {"mean_q": taken, "mc_error": np.abs(returns - taken)[known]}


def compare(*, passive_q: np.ndarray, active_q: np.ndarray) -> dict[str, np.ndarray]:
    """Per state, from two [B, A] arrays."""
    rows, passive_best, active_best = np.arange(len(passive_q)), passive_q.argmax(1), active_q.argmax(1)
    highest = passive_q[rows, passive_best]
    return {
        "argmax_disagreement": passive_best != active_best,
        "overestimation": highest - active_q[rows, active_best],
        "overestimation_greedy": highest - active_q[rows, passive_best],
    }


def _q(learner: Learner, batch: Batch) -> np.ndarray:
    return learner.outputs(batch).q.cpu().numpy().astype(np.float64)


def _add(learner: Learner, metrics: dict[str, np.ndarray]) -> None:
    for name, values in metrics.items():
        if len(values):
            learner.record.add(name, [(float(values.sum()) / len(values), len(values))])
