"""The figures that run over time."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial, reduce

import numpy as np
from matplotlib.figure import Figure

from tandemrl.analysis.drawing import GREY, Curve, Panel, colours, draw
from tandemrl.analysis.groups import FEW_SEEDS, Group, Suite
from tandemrl.analysis.statistics import mean_of_known
from tandemrl.tandem.record import COLUMNS, is_timing
from tandemrl.utils.grouping import group_by

DIAGNOSTICS = {
    "argmax_disagreement": "Argmax disagreement",
    "overestimation": "Over-estimation",
    "overestimation_greedy": "Over-estimation at its own action",
    "mc_error": "Monte-Carlo error",
    "mean_q": "Mean Q",
    "loss": "Loss",
}
QUANTITIES = DIAGNOSTICS | {
    "returns": "Return",
    "relative": "Relative passive performance",
    "human_normalized": "Human-normalised score",
}
# Up to this many panels, each active agent's setting has its own. Beyond this many tasks, diagnostics are
# shown over all of them together.
_MOST_PANELS, _MOST_TASKS = 48, 6
# Of the columns that only some runs have.
_FURTHER, _MOST_FURTHER = "column_", 32
# Over the first axis, of the values that are known: a diverged learner has no diagnostics.
_AVERAGES: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "Mean": partial(mean_of_known, axis=0),
    "Median": lambda values: np.ma.median(np.ma.masked_invalid(values), axis=0).filled(np.nan),
}


def over_time(suite: Suite, *, smooth: int | None) -> Iterator[tuple[str, Figure]]:
    """Each figure that has something to show, by a name that `quantity` knows."""
    tasks = group_by(suite.shown, lambda group: group.task)
    actives = group_by(suite.shown, lambda group: group.active)
    columns = len(tasks) if len(tasks) <= 5 else 3 if len(tasks) < 10 else 6
    curves = partial(_curves, palette=colours(g.variant for g in suite.shown), name=lambda g: g.variant)
    drawn = partial(draw, frames=suite.name == "atari", smooth=smooth)

    def figure(name: str, panels: list[Panel], columns: int = columns) -> list[tuple[str, Figure]]:
        limits = (-0.03, 1.03) if name == "relative" else None
        if not any(panel.curves for panel in panels):
            return []
        return [(name, drawn(panels, columns=columns, quantity=quantity(name), limits=limits))]

    def by_task(metric: str) -> list[Panel]:
        return [Panel(same[0].task, curves(same, metric)) for same in tasks]

    if 1 < len(actives) <= _MOST_PANELS / max(1, len(tasks)):
        yield from figure(
            "returns", _by_active(suite, actives), columns if tasks[1:] else _square(len(actives))
        )
    else:
        yield from figure("returns", by_task("eval_return"))
    yield from figure("relative", by_task("relative"))
    if len(tasks) > 1:
        yield from figure("human_normalized", [_over_tasks(by_task("human_normalized_score"), "Median")])
    present = {metric for group in suite.shown for run in group.runs for _, metric in run.curves}
    further = sorted(metric for metric in present if metric not in COLUMNS and not is_timing(metric))
    for name in (*DIAGNOSTICS, *(_FURTHER + metric for metric in further[:_MOST_FURTHER])):
        panels = by_task(name.removeprefix(_FURTHER))
        if len(tasks) > _MOST_TASKS:
            panels = [_over_tasks(panels, how) for how in _AVERAGES]
        yield from figure(name, panels)


def quantity(name: str) -> str:
    return QUANTITIES.get(name) or name.removeprefix(_FURTHER).replace("_", " ").capitalize()


def _by_active(suite: Suite, actives: Sequence[Sequence[Group]]) -> list[Panel]:
    palette = colours(group.passive for group in suite.shown)
    curves = partial(_curves, metric="eval_return", palette=palette, name=lambda group: group.passive)
    return [
        Panel(f"{task}: {same[0].active}", curves([group for group in same if group.task == task]), task)
        for same in actives
        for task in suite.tasks
    ]


def _curves(
    groups: Sequence[Group], metric: str, *, palette: dict[str, str], name: Callable[[Group], str]
) -> list[Curve]:
    """Of one task: each distinct active agent, then each passive one."""
    curves = []
    actives = group_by(groups, lambda g: (g.active, g.example.schedule))
    unforked = {same[0].active for same in actives if not same[0].example.config.schedule.forks}
    for same in actives:
        group = max(same, key=lambda group: (group.length + 1) * len(group.runs))
        forked = group.example.config.schedule.forks and group.active in unforked
        label = "active, forked" if forked else "active"
        curves.append(_curve(group, "active", metric, label, GREY)._replace(dotted=forked))
        for other in (other for other in same if other.seeds_apart(group)):
            curve = _curve(other, "active", metric, f"active of {name(other)}", palette[name(other)])
            curves.append(curve._replace(dotted=True, key=(curve.key, other.passive)))
    for group in groups:
        label = "passive" if name(group) == "default" else name(group)
        curve = _curve(group, "passive", metric, label, palette[name(group)])
        curves.append(curve._replace(bold=group.baseline is group))
    return [curve for curve in curves if np.isfinite(curve.values).any()]


def _curve(group: Group, agent: str, metric: str, name: str, colour: str) -> Curve:
    config = group.example.config
    fork = config.schedule.fork_iteration
    step = None if fork is None else fork * config.trainer.train_steps
    key = agent, group.active, config.schedule.plain(), group.passive if agent == "passive" else ""
    floored = group.floored(agent)
    return Curve(
        name,
        colour,
        group.steps,
        group.curves(agent, metric),
        fork=step,
        key=key,
        seeds=group.seeds,
        each_seed=metric in ("eval_return", "relative") and len(group.runs) < FEW_SEEDS,
        diverged=group.steps[floored[floored[:, -1]].argmax(1)].tolist(),
    )


def _over_tasks(panels: Sequence[Panel], how: str) -> Panel:
    """An average over tasks, for the curves and steps that all have; seed by seed if they have the same."""
    panels, combined, note = [panel for panel in panels if panel.curves], [], ""
    for same in group_by((curve for panel in panels for curve in panel.curves), lambda curve: curve.key):
        steps = reduce(np.intersect1d, (curve.steps for curve in same))
        values = [curve.values[:, np.isin(curve.steps, steps)] for curve in same]
        if len(same) < len(panels):
            continue
        if any(curve.seeds != same[0].seeds for curve in same):
            values, note = [mean_of_known(each, 0)[None] for each in values], " (no band where seeds differ)"
        combined.append(same[0]._replace(steps=steps, values=_AVERAGES[how](np.array(values)), diverged=()))
    return Panel(f"{how} over {len(panels)} tasks{note}", combined)


def _square(count: int) -> int:
    """Columns for `count` panels."""
    return count if count <= 5 else int(np.ceil(np.sqrt(count)))
