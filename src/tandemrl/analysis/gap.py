"""The share of the tandem gap that a variant closes, and the variants' ranks by that share."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tandemrl.analysis.groups import Group, shared_seeds
from tandemrl.analysis.statistics import Estimate, share_closed
from tandemrl.utils.grouping import group_by


class Ranking(NamedTuple):
    """The places of the variants that are measured against one passive DQN, the best first."""

    seeds: list[int]
    places: dict[Group, int]


def is_scored(group: Group) -> bool:
    """Whether it shares several seeds with a passive DQN to be measured against."""
    return len(_returns(group)["remedy"]) > 1


def gap_closed(group: Group) -> Estimate:
    return share_closed(**_returns(group))


def shares_by_seed(group: Group) -> np.ndarray:
    """Each seed's gain over the mean gap. Their mean is `gap_closed`."""
    remedy, passive, active = _returns(group).values()
    return (remedy - passive) / (active - passive).mean()


def rankings(groups: Sequence[Group]) -> list[Ranking]:
    """Each is taken on the seeds that all its variants have, and is empty if there are none."""
    found = []
    scored = (group for group in groups if not np.isnan(gap_closed(group).value))
    for rivals in group_by(scored, lambda group: group.plain):
        assert rivals[0].plain
        seeds = shared_seeds([rivals[0].plain, *rivals])
        if not seeds:
            found.append(Ranking([], {}))
            continue
        # On the same seeds the shares have one denominator, so their order is that of the returns.
        means = {g: g.final("passive", "eval_return")[np.isin(g.seeds, seeds)].mean() for g in rivals}
        places = {group: 1 + sum(other > means[group] for other in means.values()) for group in rivals}
        found.append(Ranking(seeds, dict(sorted(places.items(), key=lambda item: item[1]))))
    return found


def _returns(group: Group) -> dict[str, np.ndarray]:
    remedy, passive = group.paired("passive", "eval_return", group.plain)
    _, active = group.paired("active", "eval_return", group.plain)
    return {"remedy": remedy, "passive": passive, "active": active}
