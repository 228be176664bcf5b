"""Panels of curves in the paper's convention: the mean, half a standard deviation, minimum and maximum."""

import textwrap
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import to_hex
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, SymmetricalLogLocator

from tandemrl.analysis.statistics import known, mean_of_known
from tandemrl.utils.grouping import group_by

GREY = "#707070"
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.titley": 1.0,  # Finding a place for each title takes longer than drawing the panel.
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-4, 6),
    "text.parse_math": False,
    "pdf.fonttype": 42,  # Conferences refuse the default, Type 3.
}
# With more curves than this in a panel there are no bands, and with more names no legend.
_MOST_BANDS, _MOST_NAMES = 10, 40
_EXPLOSION = 1e5
# In inches: a panel, and the room to its left and below it.
_WIDTH, _HEIGHT, _LEFT, _BELOW = 2.9, 2.0, 0.8, 0.5
_LINE, _LETTERS_PER_INCH = 0.17, 14


class Curve(NamedTuple):
    """`values` are [seeds, len(steps)], with NaN where a seed has none. Across tasks, a `key` marks the same
    curve. `fork` is a step, and `diverged` holds the first step without a result of each seed that diverged.
    """

    name: str
    colour: str
    steps: np.ndarray
    values: np.ndarray
    seeds: Sequence[int]
    key: Hashable
    bold: bool = False
    dotted: bool = False
    fork: int | None = None
    each_seed: bool = False
    diverged: Sequence[int] = ()


class Panel(NamedTuple):
    """Panels with the same `task` get the same vertical range."""

    title: str
    curves: list[Curve]
    task: str = ""


def colours(names: Iterable[str]) -> dict[str, str]:
    """Never grey, which is the active agent's."""
    distinct = list(dict.fromkeys(names))
    palette = [colormaps["tab10"](index) for index in range(10) if index != 7]
    if len(distinct) > len(palette):
        palette = list(colormaps["turbo"](np.linspace(0.05, 0.95, len(distinct))))
    return dict(zip(distinct, map(to_hex, palette), strict=False))


def grid(titles: Sequence[str], columns: int, legend: dict[str, Line2D]) -> tuple[Figure, list[Axes]]:
    """A figure with axes for each title. Laid out by rule, which is many times faster than by measuring."""
    columns = min(columns, len(titles))
    inner = _WIDTH * (1.6 if len(titles) == 1 else 1), _HEIGHT * (1.4 if len(titles) == 1 else 1)
    wrapped = [textwrap.wrap(title, int((inner[0] + 0.4) * _LETTERS_PER_INCH)) for title in titles]
    across, down = inner[0] + _LEFT, inner[1] + _BELOW + 0.15 + _LINE * max(map(len, wrapped))
    width = columns * across + 0.3
    names = [textwrap.fill(name, int((width - 1) * _LETTERS_PER_INCH)) for name in legend]
    longest = max((len(line) for name in names for line in name.splitlines()), default=0)
    abreast = max(1, min(len(names), int(width / (longest / _LETTERS_PER_INCH + 0.7))))
    lines = -(-len(names) // abreast) * max((name.count("\n") + 1 for name in names), default=0)
    height = -(-len(titles) // columns) * down + lines * (_LINE + 0.02) + 0.15
    figure, axes = Figure((width, height)), []
    for index, title in enumerate(wrapped):
        row, column = divmod(index, columns)
        left, bottom = column * across + _LEFT, height - (row + 1) * down + _BELOW
        axes.append(figure.add_axes((left / width, bottom / height, inner[0] / width, inner[1] / height)))
        axes[-1].set_title("\n".join(title))
    if legend:
        figure.legend(list(legend.values()), names, loc="lower center", ncols=abreast, frameon=False)
    return figure, axes


def draw(
    panels: Sequence[Panel],
    *,
    columns: int,
    quantity: str,
    frames: bool,
    smooth: int | None,
    limits: tuple[float, float] | None = None,
) -> Figure:
    """`smooth` is a moving average's iterations. None: a fiftieth of the panel's."""
    legend = {c.name: Line2D([], [], **_line(c)) for panel in panels for c in panel.curves}
    figure, axes = grid(
        [panel.title for panel in panels], columns, legend if len(legend) <= _MOST_NAMES else {}
    )
    for index, (ax, panel) in enumerate(zip(axes, panels, strict=True)):
        window = smooth or max((len(curve.steps) // 100 * 2 + 1 for curve in panel.curves), default=1)
        _plot(ax, panel.curves, window, 4e-6 if frames else 1)
        for axis in (ax.xaxis, ax.yaxis):
            linear = MaxNLocator(5 if len(panels) < 10 else 3, steps=[1, 2, 2.5, 5, 10])
            logarithmic = SymmetricalLogLocator(base=1000, linthresh=1)
            axis.set_major_locator(linear if axis.get_scale() == "linear" else logarithmic)
        if ax.get_yscale() != "linear":
            ax.yaxis.set_major_formatter("{x:g}")
        if not frames:
            ax.xaxis.set_major_formatter(EngFormatter(sep=""))
        note = f" (moving mean of {window} iterations)" if window > 1 else ""
        ax.set_xlabel(("Million frames" if frames else "Steps") + note, fontsize=8)
        ax.set_ylabel("" if index % columns else quantity)
        ax.xaxis.set_label_coords(0.5, -0.15 if len(panels) > 1 else -0.11)
        ax.yaxis.set_label_coords(-0.2 if len(panels) > 1 else -0.125, 0.5)
        ax.set_ylim(limits)
        if not panel.curves:
            ax.text(0.5, 0.5, "No value", ha="center", color=GREY, transform=ax.transAxes)
            ax.set_xticks([])
    for same in group_by(zip(axes, panels, strict=True), lambda each: each[1].task or each[1].title):
        ranges = [ax.get_ylim() for ax, panel in same if panel.curves]
        if len(ranges) > 1:
            for ax, _ in same:
                ax.set_ylim(np.min(ranges), np.max(ranges))
    return figure


def bands(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Over the seeds that have a value: the mean, then the edges of the dark band and of the light one."""
    mean = mean_of_known(values, 0)
    half = np.sqrt(mean_of_known((values - mean) ** 2, 0)) / 2
    return mean, np.array([mean - half, mean + half]), np.array([np.nanmin(values, 0), np.nanmax(values, 0)])


def _plot(ax: Axes, curves: Sequence[Curve], window: int, scale: float) -> None:
    lines, explodes = [], _explodes(curves)
    if explodes:
        ax.set_yscale("symlog")
    for curve in curves:
        x, values = _points(curve, window)
        x = x * scale
        mean, *edges = bands(values)
        if explodes:  # On this scale, a band that reached below every seed would fill the panel.
            edges[0] = edges[0].clip(*edges[1])
        lines.append(np.column_stack([x, mean]))
        if len(x) == 1:
            ax.plot(x, mean, "o", color=curve.colour, markersize=3)
        if curve.diverged and len(x):
            crosses = np.multiply(curve.diverged, scale).clip(x[0], x[-1])
            ax.plot(crosses, np.interp(crosses, x, mean), "kx", markersize=5, zorder=4)
        if len(values) > 1 and len(x) > 1 and len(curves) <= _MOST_BANDS and not curve.dotted:
            outlines = [np.column_stack([np.r_[x, x[::-1]], np.r_[low, high[::-1]]]) for low, high in edges]
            ax.add_collection(PolyCollection(outlines, color=curve.colour, alpha=[0.3, 0.1], linewidth=0))
            if curve.each_seed:
                seeds = [np.column_stack([x, each]) for each in values]
                ax.add_collection(LineCollection(seeds, color=curve.colour, linewidth=0.4, alpha=0.5))
    if curves:
        styles = {key: [_line(curve)[key] for curve in curves] for key in _line(curves[0])}
        ax.add_collection(LineCollection(lines, zorder=3, **styles))
    for fork in {curve.fork for curve in curves if curve.fork is not None}:
        ax.axvline(fork * scale, color="black", linestyle="--", linewidth=0.7)
    ax.autoscale_view()
    ax.set_xlim(0, max((curve.steps[-1] for curve in curves), default=0) * scale or 1)


def _points(curve: Curve, window: int) -> tuple[np.ndarray, np.ndarray]:
    """The steps at which any seed has a value, and each seed's moving mean wherever it has one itself."""
    finite = np.isfinite(curve.values)
    values = np.where(finite, curve.values, np.nan)
    if window > 1:
        smoothed = pd.DataFrame(values.T).rolling(window, min_periods=1, center=True).mean().to_numpy().T
        values = np.where(finite, smoothed, np.nan)
    return curve.steps[finite.any(0)], values[:, finite.any(0)]


def _explodes(curves: Sequence[Curve]) -> bool:
    """A passive agent's values can grow so much that a linear axis shows nothing else."""
    sizes = [np.abs(_points(curve, window=1)[1]) for curve in curves]
    early = [known(each[:, : 1 + each.shape[1] // 10]).max() for each in sizes if each.size]
    return bool(early) and max(known(each).max(initial=0) for each in sizes) > _EXPLOSION * max(1, min(early))


def _line(curve: Curve) -> dict[str, Any]:
    width, style = 2.2 if curve.bold else 1.2, ":" if curve.dotted else "-"
    return {"color": curve.colour, "linewidth": width, "linestyle": style}
