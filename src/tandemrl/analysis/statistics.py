"""The paper's relative performance, and estimates over seeds with their 95 % intervals."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv, stdtrit

Bounds = tuple[float, float]
UNBOUNDED = (-math.inf, math.inf)


class Estimate(NamedTuple):
    """A value and its 95 % interval. NaN where there is none."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan


def relative_performance(*, active: ArrayLike, passive: ArrayLike) -> np.ndarray:
    """`(passive - m) / (active - m)` within [0, 1], where m is the least of both curves; 1 where active is m.

    The curves are one seed's returns by iteration. A NaN in either gives NaN at that iteration. This is the
    paper's formula alone: the report and `load` also leave it out where the active agent has not learnt.
    """
    active, passive = np.asarray(active, float), np.asarray(passive, float)
    floor = np.fmin.reduce(np.fmin(active, passive), axis=-1, keepdims=True, initial=np.inf)
    ratio = np.divide(passive - floor, active - floor, out=np.ones_like(active), where=active != floor)
    return np.where(np.isnan(passive), np.nan, ratio.clip(0, 1))


def interquartile_mean(values: ArrayLike) -> np.ndarray:
    """Along the last axis, without the lowest and the highest quarter, rounded down."""
    ordered = np.sort(values)
    count = ordered.shape[-1]
    middle = ordered[..., count // 4 : count - count // 4].mean(-1)
    return np.where(np.isnan(ordered[..., -1]), np.nan, middle)[()]


def known(values: np.ndarray) -> np.ndarray:
    return values[np.isfinite(values)]


def mean_of_known(values: ArrayLike, axis: int | None = None) -> np.ndarray:
    """The mean of the finite values, and NaN where there are none."""
    finite = np.isfinite(values)
    with np.errstate(invalid="ignore"):
        return np.where(finite, values, 0).sum(axis) / finite.sum(axis)


def estimate(tasks: Sequence[np.ndarray], bounds: Bounds = UNBOUNDED) -> Estimate:
    """The interquartile mean of the seeds of one task, or of several tasks with equal weight.

    The interval is the wider of Tukey and McLaughlin's for a trimmed mean, and Student's for a mean. The
    first alone has no width for [9, 9, 9, 9, 200]. Only the seeds are random, not the choice of tasks.

    Args:
        tasks: For each task, a value for each seed. A NaN is no value.
        bounds: What the quantity cannot exceed. They are ignored if a value does.
    """
    tasks = [each for each in map(known, tasks) if len(each)]
    if not tasks:
        return Estimate()
    values = np.concatenate(tasks)
    # Rounding the quarter down would shift the estimate by a share of the distance between tasks.
    cut = len(values) // 4 / len(values) if len(tasks) == 1 else 0.25
    weights = np.concatenate([np.full(len(each), 1 / len(each) / len(tasks)) for each in tasks])
    order = values.argsort()
    kept = np.diff(weights[order].cumsum().clip(cut, 1 - cut), prepend=cut)
    middle = values[order][kept > 1e-9]
    value = float(middle[0] + np.average(middle - middle[0], weights=kept[kept > 1e-9]))
    if min(map(len, tasks)) < 2:
        return Estimate(value)
    winsorized = [each.clip(middle[0], middle[-1]) for each in tasks]
    in_the_middle = [each for each in tasks if each.max() >= middle[0] and each.min() <= middle[-1]]
    reach = max(
        _reach_of_sum(winsorized, share_kept=len(middle) / len(values)) / (1 - 2 * cut),
        _reach_of_sum(in_the_middle, share_kept=1),
    ) / len(tasks)
    lowest, highest = bounds if bounds[0] <= values.min() and values.max() <= bounds[1] else UNBOUNDED
    return Estimate(value, max(lowest, value - reach), min(highest, value + reach))


def _reach_of_sum(tasks: Sequence[np.ndarray], *, share_kept: float) -> float:
    """Half the t-interval of the sum of the tasks' means, with Welch's degrees of freedom."""
    variances = np.array([each.var(ddof=1) / len(each) for each in tasks])
    if not variances.any():
        return 0.0
    freedom = np.array([max(1, len(each) * share_kept - 1) for each in tasks])
    combined = 1 / ((variances / variances.sum()) ** 2 / freedom).sum()
    return float(stdtrit(combined, 0.975) * np.sqrt(variances.sum()))


def proportion(hits: int, trials: int) -> Estimate:
    """With Clopper and Pearson's exact binomial interval."""
    if not trials:
        return Estimate()
    low = betaincinv(hits, trials - hits + 1, 0.025) if hits else 0
    high = betaincinv(hits + 1, trials - hits, 0.975) if hits < trials else 1
    return Estimate(hits / trials, float(low), float(high))


def share_closed(*, remedy: np.ndarray, passive: np.ndarray, active: np.ndarray) -> Estimate:
    """`(remedy - passive) / (active - passive)` of the means over seeds, unclipped.

    Fieller's interval holds each share r for which a paired t-test finds `gain - r * gap` compatible with
    zero. It is bounded only if the gap itself is clearly above zero; otherwise the share is undefined.
    """
    both = np.array([remedy - passive, active - passive], float)
    if (seeds := both.shape[1]) < 2 or not np.isfinite(both).all():
        return Estimate()
    (gain, gap), noise = both.mean(1), np.cov(both) * stdtrit(seeds - 1, 0.975) ** 2 / seeds
    a, b, c = gap**2 - noise[1, 1], gain * gap - noise[0, 1], gain**2 - noise[0, 0]
    if gap <= 0 or a <= 0:
        return Estimate()
    reach = np.sqrt(max(0, b**2 - a * c))
    return Estimate(gain / gap, (b - reach) / a, (b + reach) / a)
