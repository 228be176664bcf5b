"""The table of jobs that ends a sweep, and that `tandemrl status` prints."""

from collections import Counter
from collections.abc import Collection, Sequence
from pathlib import Path

from tandemrl.runs.folder import RunFolder, Status
from tandemrl.utils.grouping import natural

FAILURES = ("failed", "diverged")


def current_status(folder: RunFolder, queued: Collection[Path] = ()) -> Status:
    """The stored status, corrected for a process that was killed and for Slurm's queue."""
    status = folder.status()
    if status.state == "running" and not folder.in_use():
        status = folder.status()  # It may have finished just now.
        status.state = "stopped" if status.state == "running" else status.state
    if status.state in ("pending", "stopped") and folder.path.resolve() in queued:
        status.state = "queued"
    return status


def table(root: Path, statuses: Sequence[tuple[RunFolder, Status]]) -> str:
    rows, notes = [("job", "state", "steps", "done", "active", "passive")], []
    named = [
        (str(f.path.relative_to(root)) if f.path != root else root.resolve().name, s) for f, s in statuses
    ]
    for name, status in sorted(named, key=lambda item: natural(item[0])):
        done = f"{100 * status.step // max(1, status.total_steps)}%"
        returns = (f"{status.returns[a]:.1f}" if a in status.returns else "-" for a in ("active", "passive"))
        rows.append((name, status.state, f"{status.step:,}", done, *returns))  # type: ignore[arg-type]
        if status.state in FAILURES:
            notes.append(f"{name}: {status.note}")
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [
        "  ".join(f"{cell:{align}{width}}" for cell, align, width in zip(row, "<<>>>>", widths, strict=True))
        for row in rows
    ]
    counts = Counter(status.state for _, status in statuses)
    return "\n".join([*lines, *notes, ", ".join(f"{count} {state}" for state, count in counts.items()) + "."])
