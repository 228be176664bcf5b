"""The figures of a run's end."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from tandemrl.analysis.drawing import GREY, colours, grid
from tandemrl.analysis.gap import gap_closed, rankings, shares_by_seed
from tandemrl.analysis.groups import Group, Suite, shared_seeds
from tandemrl.analysis.labels import label
from tandemrl.analysis.statistics import Estimate, estimate
from tandemrl.utils.grouping import group_by

QUANTITIES = {
    "relative_final": "Final relative passive performance",
    "gap_closed": "Share of the tandem gap closed",
    "width_by_depth": "Final relative passive performance, by width and depth",
}
# More would not be legible. The summary has all.
MOST_BARS, _MOST_GRIDS = 400, 24
_BARS_IN_A_COLUMN = 60


class _Bar(NamedTuple):
    """`dots` has a value for each seed, and `diverged` says which of them are drawn as crosses."""

    group: Group
    estimate: Estimate
    dots: np.ndarray
    diverged: np.ndarray


def at_the_end(suite: Suite) -> Iterator[tuple[str, Figure]]:
    """Each figure that has something to show, by its name in `QUANTITIES`."""
    groups = suite.shown
    palette = colours(group.variant for group in groups)
    if len(groups) <= MOST_BARS and (shares := _shares(suite)):
        yield "gap_closed", _bars(shares, palette, "gap_closed")
    if not any(group.rated.any() for group in groups):
        return
    if len(groups) <= MOST_BARS:
        bars = [_Bar(g, _relative(g), g.final("passive", "relative"), _diverged(g)) for g in groups]
        if len(palette) == 1:
            bars.sort(key=lambda bar: -np.nan_to_num(bar.estimate.value, nan=-1))
        yield "relative_final", _bars(bars, palette, "relative_final")
    for prefix in ("network", "passive.network", "active.network"):
        width, depth = f"{prefix}.width", f"{prefix}.depth"
        others = [key for key in suite.labels.keys if key not in (width, depth)]
        sized = [group for group in groups if {width, depth} <= group.example.settings.keys()]
        grids = group_by(sized, partial(_title, keys=others))
        if {width, depth} <= set(suite.labels.keys) and 0 < len(grids) <= _MOST_GRIDS:
            yield "width_by_depth", _grids(grids, others, width=width, depth=depth)
            return


def _title(group: Group, keys: Sequence[str]) -> str:
    return f"{group.task} {label(group.example, keys)}"


def _relative(group: Group) -> Estimate:
    return estimate([group.final("passive", "relative")], (0, 1))


def _diverged(group: Group) -> np.ndarray:
    return group.floored("passive")[:, -1]


def _shares(suite: Suite) -> list[_Bar]:
    """In the order of the table's ranks."""
    bars = []
    for kin in suite.kin:
        ranked = [group for ranking in rankings(kin) for group in ranking.places]
        for group in dict.fromkeys([*ranked, *kin]):
            if group.plain and not np.isnan((share := gap_closed(group)).value):
                paired = np.isin(group.seeds, shared_seeds([group, group.plain]))
                bars.append(_Bar(group, share, shares_by_seed(group), _diverged(group)[paired]))
    return bars


def _bars(bars: Sequence[_Bar], palette: dict[str, str], quantity: str) -> Figure:
    """The axis runs from 0 to 1, or further if a bar does."""
    groups, estimates = [bar.group for bar in bars], np.array([bar.estimate for bar in bars])
    drawn = np.concatenate([[0, 1], estimates.ravel(), *(bar.dots for bar in bars)])
    first, last = np.nanmin(drawn), np.nanmax(drawn)
    gutter = 0.02 * (last - first)
    one_task = len({group.task for group in groups}) == 1
    names = [
        g.task if len(palette) == 1 else g.variant if one_task else f"{g.task}: {g.variant}" for g in groups
    ]
    names = [name if len(name) <= 120 else f"{name[:117]}..." for name in names]
    columns = -(-len(groups) // _BARS_IN_A_COLUMN)
    rows, margin = -(-len(groups) // columns), max(map(len, names)) / 14 + 0.3
    width, height = columns * (margin + 3.5), 0.22 * rows + 0.9
    figure = Figure((width, height))
    for column in range(columns):
        left, part = column * (margin + 3.5) + margin, slice(column * rows, (column + 1) * rows)
        ax = figure.add_axes((left / width, 0.55 / height, 3.2 / width, 1 - 0.9 / height))
        finals, places = [bar.dots for bar in bars[part]], np.arange(len(groups[part]))
        value, low, high = estimates[part].T
        ax.barh(places, value, 0.75, color=[palette[group.variant] for group in groups[part]], alpha=0.6)
        ax.hlines(places, low, high, color="black", linewidth=1)
        # Seeds are spread over the bar's height, so that equal ones can be counted.
        spread = [place + np.linspace(-0.35, 0.35, len(each) + 2)[1:-1] for place, each in enumerate(finals)]
        x, y = np.concatenate(finals), np.concatenate(spread)
        diverged = np.concatenate([bar.diverged for bar in bars[part]])
        ax.plot(x[~diverged], y[~diverged], "k.", markersize=3, clip_on=False)
        ax.plot(x[diverged], y[diverged], "kx", markersize=4, clip_on=False)
        for place in places[np.isnan(value)].tolist():
            reason = "the active agent has not learnt" if groups[part][place].not_learnt.any() else "no value"
            ax.text(gutter, place, reason, va="center", color=GREY)
        for place, name in zip(places.tolist(), names[part], strict=True):
            ax.text(first - gutter, place, name, ha="right", va="center")
        if quantity == "gap_closed":
            ax.vlines([0, 1], -0.5, rows - 0.5, color=GREY, linewidth=0.7)
        ax.set(xlim=(first, last + gutter), ylim=(rows - 0.5, -0.5), yticks=[], xlabel=QUANTITIES[quantity])
        ax.set_title(groups[0].task if one_task and len(palette) > 1 else "")
    return figure


def _grids(grids: Sequence[Sequence[Group]], others: Sequence[str], *, width: str, depth: str) -> Figure:
    figure, axes = grid([_title(same[0], others) for same in grids], 4, {})
    for ax, same in zip(axes, grids, strict=True):
        widths, depths = (sorted({group.example.settings[key] for group in same}) for key in (width, depth))
        values = np.full((len(depths), len(widths)), np.nan)
        for group in same:
            row, column = (
                depths.index(group.example.settings[depth]),
                widths.index(group.example.settings[width]),
            )
            values[row, column] = value = _relative(group).value
            text = "no value" if np.isnan(value) else f"{value:.2f}"
            ax.text(column, row, text, ha="center", va="center", color="w" if value <= 0.55 else "k")
        ax.imshow(values, vmin=0, vmax=1, origin="lower", aspect="auto")
        ax.set_xticks(range(len(widths)), map(str, widths))
        ax.set_yticks(range(len(depths)), map(str, depths))
        ax.set(xlabel=width, ylabel=depth)
    return figure
