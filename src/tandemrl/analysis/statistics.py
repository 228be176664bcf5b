"""The paper's relative performance, and the aggregates of Agarwal et al. (2021)."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import trim_mean

RESAMPLES = 2000


class Estimate(NamedTuple):
    """An interquartile mean and its 95 % interval. NaN where there is none."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan


def relative_performance(*, active: ArrayLike, passive: ArrayLike) -> np.ndarray:
    """`(passive - m) / (active - m)` within [0, 1], where m is the least of both curves; 1 where active is m.

    The curves are one seed's returns by iteration. A NaN in either gives NaN at that iteration.
    """
    active, passive = np.asarray(active, float), np.asarray(passive, float)
    floor = np.fmin.reduce(np.fmin(active, passive), axis=-1, keepdims=True, initial=np.inf)
    ratio = np.divide(passive - floor, active - floor, out=np.ones_like(active), where=active != floor)
    return np.where(np.isnan(passive), np.nan, ratio.clip(0, 1))


def interquartile_mean(values: ArrayLike) -> np.ndarray:
    """Along the last axis, without the lowest and the highest quarter, rounded down."""
    return trim_mean(values, 0.25, axis=-1)


def estimate(strata: Sequence[np.ndarray]) -> Estimate:
    """Over all values. The percentile bootstrap resamples each stratum, a game's seeds, by itself."""
    if not strata or not all(len(each) and np.isfinite(each).all() for each in strata):
        return Estimate()
    value = float(interquartile_mean(np.concatenate(strata)))
    if min(map(len, strata)) < 2:
        return Estimate(value)
    generator = np.random.default_rng(0)
    resampled = np.hstack([generator.choice(each, (RESAMPLES, len(each))) for each in strata])
    return Estimate(value, *np.percentile(interquartile_mean(resampled), [2.5, 97.5]).tolist())
