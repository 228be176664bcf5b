"""The share of the tandem gap that a variant closes."""

import numpy as np
from scipy.stats import t

from tandemrl.analysis.groups import Group
from tandemrl.analysis.statistics import RESAMPLES, Estimate


def has_plain_baseline(group: Group) -> bool:
    """Whether another variant, passive DQN on its own targets, learns beside the very same active agents."""
    if not group.runs or (baseline := group.baseline) is None or baseline is group:
        return False
    own, plain = group.example.config, baseline.example.config
    is_dqn = (plain.passive.name, plain.passive.targets) == ("dqn", "own") and not plain.passive.is_users
    return is_dqn and own.schedule.plain() == plain.schedule.plain()


def gap_closed(group: Group) -> Estimate:
    if not has_plain_baseline(group):
        return Estimate()
    remedy, plain = group.paired("passive", "eval_return")
    return share_closed(remedy=remedy, passive=plain, active=group.paired("active", "eval_return")[1])


def share_closed(*, remedy: np.ndarray, passive: np.ndarray, active: np.ndarray) -> Estimate:
    """`(remedy - passive) / (active - passive)` of the means over seeds, unclipped, with a paired bootstrap.

    Undefined unless the gap is clear: its 95 % t-interval over the seeds lies above zero.
    """
    gain, gap = remedy - passive, active - passive
    if len(gap) < 2 or not np.isfinite([gain, gap]).all():
        return Estimate()
    if gap.mean() <= t.ppf(0.975, len(gap) - 1) * gap.std(ddof=1) / np.sqrt(len(gap)):
        return Estimate()
    seeds = np.random.default_rng(0).integers(len(gap), size=(RESAMPLES, len(gap)))
    gains, gaps = gain[seeds].mean(1), gap[seeds].mean(1)
    return Estimate(gain.mean() / gap.mean(), *np.percentile(gains[gaps > 0] / gaps[gaps > 0], [2.5, 97.5]))
