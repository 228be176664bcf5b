"""The report's notes: all that the figures alone would hide."""

from collections.abc import Iterator, Sequence

import numpy as np

from tandemrl.analysis.gap import gap_closed, is_scored, rankings
from tandemrl.analysis.groups import Group, Suite, comparable
from tandemrl.analysis.results import AGENTS, REBUILD
from tandemrl.analysis.runs import Run
from tandemrl.utils.grouping import group_by

_MOST_NAMED = 12


def notes_on(suites: Sequence[Suite], *, unread: Sequence[str]) -> dict[str, list[str]]:
    """By heading. `unread` are the notes on folders that could not be read."""
    shown = [group for suite in suites for group in suite.shown]
    sections = {
        "Diverged": [note for group in shown for note in _diverged(group)],
        "Exploded": [note for group in shown for note in _exploded(group)],
        "Code and libraries": [note for suite in suites for note in _software(suite)],
        "Missing, left out or unfinished": [*unread, *(note for suite in suites for note in _lacking(suite))],
        "Undefined": [note for suite in suites for note in (*_not_learnt(suite), *_no_gap(suite))],
    }
    return {heading: notes for heading, notes in sections.items() if notes}


def _diverged(group: Group) -> Iterator[str]:
    for agent in AGENTS:
        if runs := [run for run in group.runs if agent in group.faults(run, "diverged")]:
            seeds = [f"{run.config.seed} (step {run.diverged[agent]:,})" for run in runs]
            who = "both agents score" if agent == "active" else "it scores"
            yield (
                f"{group.name}: the {agent} learner diverged on {_some('seed', seeds)}. From then on {who} "
                f"{group.lowest_return:.4g}, the lowest return of any agent on this task."
            )
    if seeds := np.compress(group.lacks_active, group.seeds).tolist():
        yield (
            f"{group.name}: on {_some('seed', seeds)}, the active agent's end is unknown, as its rows stop "
            "and no other run has that agent. Its figures are from the other seeds, if any."
        )


def _exploded(group: Group) -> Iterator[str]:
    for agent in AGENTS:
        if runs := [run for run in group.runs if agent in group.faults(run, "exploded")]:
            seeds = [f"{run.config.seed} (from step {run.exploded[agent]:,})" for run in runs]
            yield f"{group.name}: the {agent} learner exploded on {_some('seed', seeds)}."


def _software(suite: Suite) -> Iterator[str]:
    """A suite's runs all meet in some comparison: as seeds, as variants, or as pooled tasks."""
    runs = [run for group in suite.shown for run in group.runs if run.software]
    for same in group_by((run for run in runs if run.changes), lambda run: run.changes):
        yield f"Code or libraries changed ({same[0].changes}) during {_named(same)}."
    names = dict.fromkeys(name for run in runs for name in run.software)
    versions = {name: {tuple(run.software[name]) for run in runs if name in run.software} for name in names}
    differing = [name for name in names if len(versions[name]) > 1]
    if not differing:
        return
    for same in sorted(group_by(runs, lambda run: run.describe_software(differing)), key=len):
        used = same[0].describe_software(differing)
        yield f"{suite.name}: runs differ in code or libraries. With {used}: {_named(same)}."
    for group in suite.shown:
        kinds = group_by(
            (run for run in group.runs if run.software), lambda r: r.describe_software(differing)
        )
        if len(kinds) > 1:
            parts = " against ".join(_some("seed", [run.config.seed for run in same]) for same in kinds)
            yield f"{group.name}: its seeds differ in code or libraries, {parts}."


def _lacking(suite: Suite) -> Iterator[str]:
    for group in suite.groups:
        yield from _incomplete(group)
    yield from _missing(suite)
    for same in group_by(suite.shown, lambda group: group.task):
        if len(lengths := sorted({group.length for group in same})) > 1:
            yield f"{same[0].task}: its variants end at different iterations, {lengths}."
    for same in group_by(suite.shown, lambda group: group.variant):
        if len(ends := sorted({int(group.steps[-1]) for group in same})) > 1:
            yield f"{suite.name}, {same[0].variant}: its tasks end at different steps, {ends}."
        pooled = comparable(same)
        if behind := [group.task for group in same if group not in pooled]:
            yield f"{suite.name}, {same[0].variant}: {_some('task', behind)} not pooled, being too short."
    for group in suite.shown:
        for other in dict.fromkeys(filter(None, (group.baseline, group.plain))):
            if seeds := group.seeds_apart(other):
                yield (
                    f"{group.name}: not compared with {other.variant} on {_some('seed', seeds)}, where their "
                    "active agents differ. Train both in one command, in a new output_dir."
                )
    for kin in suite.kin:
        for seeds, places in rankings(kin):
            if not seeds:
                yield f"{kin[0].active_name}: its variants have no seed in common, so they are not ranked."
            elif len(places) > 1 and any(group.seeds != seeds for group in places):
                yield f"{kin[0].active_name}: ranks are from {_some('seed', seeds)}, which all variants have."


def _incomplete(group: Group) -> Iterator[str]:
    for run in group.left_out:
        short = f"it has {max(0, run.length)} of its group's {group.length} iterations ({run.state})."
        yield f"{run.name} is left out: {run.failure or short}"
    for run in group.runs:
        if run.state not in ("finished", "diverged") or run.length > group.length:
            planned = run.config.trainer.iterations
            yield f"{run.name} is {run.state}, and counts up to iteration {group.length} of {planned}."
    for run in (*group.runs, *group.left_out):
        if run.state == "cut short":
            yield f"{run.name} has finished, but its results.csv lacks the last rows. {REBUILD}"
    if group.runs and group.final_from > group.last_tenth:
        yield f"{group.name}: its end is from iteration {group.final_from}, after the fork."
    if seeds := np.compress(np.isnan(group.final("passive", "eval_return")), group.seeds).tolist():
        yield f"{group.name}: the passive agent has no evaluation at the end, on {_some('seed', seeds)}."


def _missing(suite: Suite) -> Iterator[str]:
    present = {g: {run.config.seed for run in (*g.runs, *g.left_out)} for g in suite.groups}
    seeds = set().union(*present.values())
    for group in suite.groups:
        if lacking := sorted(seeds - present[group]):
            yield f"{group.name}: missing {_some('seed', lacking)}."
    variants = dict.fromkeys(group.variant for group in suite.groups)
    for same in group_by(suite.groups, lambda group: group.task):
        own = {group.variant for group in same}
        if absent := [variant for variant in variants if variant not in own]:
            yield f"{same[0].task}: missing {_some('variant', absent)}."


def _not_learnt(suite: Suite) -> Iterator[str]:
    """Variants with the same active agents share a note."""
    for kin in suite.kin:
        shown = [group for group in kin if group.runs]
        for same in group_by((group for group in shown if group.not_learnt.any()), _why_not_learnt):
            names = [same[0].active_name] if len(same) == len(shown) else [group.name for group in same]
            yield f"{'; '.join(names)}: {_why_not_learnt(same[0])}"
    omitted: dict[str, list[str]] = {}
    for same in group_by(suite.shown, lambda group: group.variant):
        pooled = comparable(same)
        if 0 < len(tasks := [group.task for group in pooled if not group.rated.any()]) < len(pooled):
            omitted.setdefault(_some("task", tasks), []).append(same[0].variant)
    for named, variants in omitted.items():
        yield f"{suite.name}: pooled relative performance omits {named}, for {_some('variant', variants)}."


def _why_not_learnt(group: Group) -> str:
    seeds = np.compress(group.not_learnt, group.seeds).tolist()
    outcome = "is from the other seeds" if group.rated.any() else "has no value"
    return (
        f"the active agent has not learnt on {_some('seed', seeds)}, so relative performance {outcome}. "
        f"Untrained it scores {group.levels.untrained:.4g}, and must end above {group.levels.learnt:.4g}."
    )


def _no_gap(suite: Suite) -> Iterator[str]:
    for kin in suite.kin:
        scored = [group for group in kin if is_scored(group)]
        if unclear := [group.variant for group in scored if np.isnan(gap_closed(group).value)]:
            which = "" if len(unclear) == len(scored) else f" for {_some('variant', unclear)}"
            yield (
                f"{kin[0].active_name}: passive DQN is not clearly below the active agent, so no share of "
                f"the gap is defined{which}."
            )


def _named(runs: Sequence[Run]) -> str:
    rest = " (seeds.csv and the page's last table name all)" if len(runs) > _MOST_NAMED else ""
    return _some("run", [run.name for run in runs]) + rest


def _some(noun: str, values: Sequence[object]) -> str:
    more = f" and {len(values) - _MOST_NAMED:,} more" if len(values) > _MOST_NAMED else ""
    plural = "s" if len(values) > 1 else ""
    return f"{noun}{plural} {', '.join(map(str, values[:_MOST_NAMED]))}{more}"
