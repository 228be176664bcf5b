"""`tandemrl report DIR`."""

from collections.abc import Sequence
from pathlib import Path

from tandemrl.analysis import tables
from tandemrl.analysis.findings import Findings
from tandemrl.analysis.report import write_report
from tandemrl.analysis.summary import by_seed, summarise
from tandemrl.errors import ConfigError

_MOST_ROWS, _MOST_NOTES = 40, 12
_COUNTS = ("task", "variant", "runs", "left out", "diverged", "exploded", "not learnt")
_FIGURES = ("active", "passive", "relative", "collapsed", "gap closed", "rank")


def report(root: Path, *, smooth: int | None) -> int:
    if smooth is not None and smooth < 1:
        raise ConfigError(f"--smooth {smooth} is not a number of iterations. Give 1, for none, or more.")
    findings = Findings.read(root)
    summary, seeds = summarise(findings), by_seed(findings)
    path = write_report(root, findings, summary, seeds, smooth=smooth)
    table = tables.readable(summary).filter([*_COUNTS, *_FIGURES])
    _print(tables.as_lines(table), _MOST_ROWS)
    if len(each_seed := tables.readable_seeds(seeds)):
        print(f"\nEach seed ({tables.MARKS})")
        _print(tables.as_lines(each_seed), _MOST_ROWS)
    for heading, notes in findings.sections.items():
        print(f"\n{heading}:")
        _print(notes, _MOST_NOTES)
    print(f"\nReport: {path}")
    return 0


def _print(lines: Sequence[str], most: int) -> None:
    print(*lines[:most], sep="\n")
    if len(lines) > most:
        print(f"... and {len(lines) - most:,} more in the report.")
