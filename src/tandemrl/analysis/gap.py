"""The share of the tandem gap that a variant closes."""

import numpy as np
from scipy.stats import t

from tandemrl.analysis.groups import Group
from tandemrl.analysis.statistics import Estimate


def is_scored(group: Group) -> bool:
    """Whether it has passive DQN to be measured against, on several seeds, and has lost none of its own."""
    return not group.left_out and len(group.paired("passive", "eval_return", group.plain)[0]) > 1


def gap_closed(group: Group) -> Estimate:
    if not is_scored(group):
        return Estimate()
    remedy, passive = group.paired("passive", "eval_return", group.plain)
    return share_closed(
        remedy=remedy, passive=passive, active=group.paired("active", "eval_return", group.plain)[1]
    )


def share_closed(*, remedy: np.ndarray, passive: np.ndarray, active: np.ndarray) -> Estimate:
    """`(remedy - passive) / (active - passive)` of the means over seeds, unclipped.

    Fieller's interval holds each share r for which a paired t-test finds `gain - r * gap` compatible with
    zero. It is bounded only if the gap itself is clearly above zero; otherwise the share is undefined.
    """
    both = np.array([remedy - passive, active - passive], float)
    if (seeds := both.shape[1]) < 2 or not np.isfinite(both).all():
        return Estimate()
    (gain, gap), noise = both.mean(1), np.cov(both) * t.ppf(0.975, seeds - 1) ** 2 / seeds
    a, b, c = gap**2 - noise[1, 1], gain * gap - noise[0, 1], gain**2 - noise[0, 0]
    if gap <= 0 or a <= 0:
        return Estimate()
    reach = np.sqrt(max(0, b**2 - a * c))
    return Estimate(gain / gap, (b - reach) / a, (b + reach) / a)
