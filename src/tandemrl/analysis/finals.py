"""The figures of a run's end."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from tandemrl.analysis.drawing import GREY, colours, grid
from tandemrl.analysis.gap import gap_closed
from tandemrl.analysis.groups import Group, Suite
from tandemrl.analysis.labels import label
from tandemrl.analysis.statistics import Estimate, estimate, interquartile_mean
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
    group: Group
    estimate: Estimate
    dots: np.ndarray


def at_the_end(suite: Suite) -> Iterator[tuple[str, Figure]]:
    """Each figure that has something to show, by its name in `QUANTITIES`."""
    groups = [group for group in suite.shown if np.isfinite(_final(group)).all()]
    palette = colours(group.variant for group in suite.shown)
    if 0 < len(groups) <= MOST_BARS:
        ordered = sorted(groups, key=lambda group: -interquartile_mean(_final(group)) * (len(palette) == 1))
        bars = [_Bar(group, estimate([_final(group)]), _final(group)) for group in ordered]
        yield "relative_final", _bars(bars, palette, "relative_final")
        shares = [_Bar(group, gap_closed(group), np.empty(0)) for group in groups]
        if shares := [bar for bar in shares if np.isfinite(bar.estimate.value)]:
            shares.sort(key=lambda bar: (suite.tasks.index(bar.group.task), -bar.estimate.value))
            yield "gap_closed", _bars(shares, palette, "gap_closed")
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


def _final(group: Group) -> np.ndarray:
    return group.final("passive", "relative")


def _bars(bars: Sequence[_Bar], palette: dict[str, str], quantity: str) -> Figure:
    """The axis runs from 0 to 1, or further if a bar does."""
    groups, estimates = [bar.group for bar in bars], np.array([bar.estimate for bar in bars])
    first, last = min(0, np.nanmin(estimates)), max(1, np.nanmax(estimates))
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
        ax.plot(np.concatenate(finals), places.repeat([len(each) for each in finals]), "k.", markersize=3)
        for place, name in zip(places.tolist(), names[part], strict=True):
            ax.text(first - gutter, place, name, ha="right", va="center")
        for mark in (0, 1) if quantity == "gap_closed" else ():
            ax.axvline(mark, color=GREY, linewidth=0.7)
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
            values[row, column] = value = interquartile_mean(_final(group))
            ax.text(column, row, f"{value:.2f}", ha="center", va="center", color="k" if value > 0.55 else "w")
        ax.imshow(values, vmin=0, vmax=1, origin="lower", aspect="auto")
        ax.set_xticks(range(len(widths)), map(str, widths))
        ax.set_yticks(range(len(depths)), map(str, depths))
        ax.set(xlabel=width, ylabel=depth)
    return figure
