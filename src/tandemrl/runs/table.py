"""The table of jobs that ends a sweep, and that `tandemrl status` prints."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from tandemrl.errors import CheckpointError
from tandemrl.runs import provenance
from tandemrl.runs.folder import RunFolder, Status
from tandemrl.utils.grouping import group_by, natural

_MOST_NAMES, _MOST_LINES = 3, 4


def current_status(folder: RunFolder, queued: Mapping[Path, int] | None = None) -> Status:
    """The stored status, corrected for a process that was killed and for Slurm's queue."""
    status = folder.status()
    if status.state == "running" and not folder.in_use():
        status = folder.status()  # It may have finished just now.
        status.state = "stopped" if status.state == "running" else status.state
    if queued and (steps := queued.get(folder.path.resolve())):
        expect_steps(status, steps)
        if status.state in ("pending", "stopped"):
            status.state = "queued"
    return status


def expect_steps(status: Status, steps: int) -> None:
    """Show a job as it is asked for. A finished one's folder learns of an extension only when that starts."""
    status.total_steps = steps
    if status.complete and status.step < steps:
        status.state = "stopped"


def table(root: Path, statuses: Sequence[tuple[RunFolder, Status]]) -> str:
    rows, notes = [["job", "state", "steps", "done", "active", "passive", "changed since"]], []
    for folder, status in sorted(statuses, key=lambda item: natural(_name(root, item[0]))):
        name, done = _name(root, folder), f"{100 * status.step // max(1, status.total_steps)}%"
        returns = (f"{status.returns[a]:.1f}" if a in status.returns else "-" for a in ("active", "passive"))
        rows.append([name, status.state, f"{status.step:,}", done, *returns, ", ".join(_changes(folder))])
        if status.remarks:
            notes.append(f"{name}: {status.remarks}")
    if not any(row[-1] for row in rows[1:]):
        rows[0][-1] = ""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(f"{cell:{align}{width}}" for cell, align, width in zip(row, "<<>>>><", widths, strict=True))
        for row in rows
    ]
    counts = Counter(status.state for _, status in statuses)
    total = ", ".join(f"{count} {state}" for state, count in counts.items())
    return "\n".join([*map(str.rstrip, lines), *notes, f"{total}."])


def change_notices(root: Path, folders: Sequence[RunFolder]) -> list[str]:
    """A few lines on the runs that were trained with other code or libraries than are installed now."""
    changed = [(_name(root, folder), tuple(_changes(folder).values())) for folder in folders]
    kinds = group_by((each for each in changed if each[1]), lambda each: each[1])
    lines = []
    for same in kinds[:_MOST_LINES]:
        names = ", ".join(name for name, _ in same[:_MOST_NAMES])
        if len(same) > _MOST_NAMES:
            names += f" and {len(same) - _MOST_NAMES:,} more"
        lines.append(f"{names} ran with {', '.join(same[0][1])}.")
    if len(kinds) > _MOST_LINES or any(len(same) > _MOST_NAMES for same in kinds):
        lines.append(f"`tandemrl status` marks each of the {sum(map(len, kinds)):,} runs that this concerns.")
    if lines:
        lines.append("Stored results stay as they are, and any further training uses what is installed now.")
    return lines


def _changes(folder: RunFolder) -> dict[str, str]:
    with suppress(FileNotFoundError, CheckpointError):  # It has not started, or is refused for that.
        return provenance.changes(folder.provenance())
    return {}


def _name(root: Path, folder: RunFolder) -> str:
    name = os.path.relpath(folder.path, root)
    return root.resolve().name if name == "." else name
