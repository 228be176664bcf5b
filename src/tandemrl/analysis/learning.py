"""Whether an active agent has learnt, and whether a passive one has collapsed, by numbers."""

import math
from statistics import median_low
from typing import NamedTuple

import numpy as np

from tandemrl.analysis.statistics import known, mean_of_known

# The share of a possible gain that counts as next to nothing.
_LITTLE = 0.1
# For normal noise, four mean falls are 2.3 standard deviations.
_FALLS = 4


class Levels(NamedTuple):
    """The return of an untrained agent, and the return above which an agent has learnt."""

    untrained: float = math.nan
    learnt: float = math.nan


def levels(active: np.ndarray, *, best: float) -> Levels:
    """From the active agents alone, so that no passive learner decides which seeds count.

    An agent has learnt once it is above the untrained return by more than noise, and by a tenth of the way to
    the best return. Noise is measured by the falls between evaluations, since rises may be learning, and only
    in the second half, since early returns can be extreme.

    Args:
        active: [seeds, iterations] returns, with NaN where none was measured.
        best: The highest possible return. If it is infinite, the way is the untrained return's own size.
    """
    if not len(first := known(active[:, 0])):
        return Levels()
    untrained, worst = median_low(first.tolist()), float(known(active).min())
    if worst <= best < math.inf:  # Now and then, an untrained network balances CartPole's pole.
        untrained = min(untrained, worst + _LITTLE * (best - worst))
    changes = np.diff(active[:, active.shape[1] // 2 :])
    noise = _FALLS * mean_of_known(np.maximum(-changes, 0))
    way = best - untrained if untrained <= best < math.inf else abs(untrained)
    return Levels(untrained, untrained + float(np.fmax(noise, _LITTLE * way)))


def has_collapsed(*, active: np.ndarray, passive: np.ndarray, untrained: float) -> np.ndarray:
    """Whether each final passive return keeps less than a tenth of its active agent's gain."""
    return passive - untrained < _LITTLE * (active - untrained)
