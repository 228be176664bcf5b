"""`tandemrl report DIR`."""

from pathlib import Path

from tandemrl.analysis import tables
from tandemrl.analysis.groups import Findings
from tandemrl.analysis.report import write_report
from tandemrl.analysis.summary import notes_on_gaps, summarise
from tandemrl.errors import ConfigError

_MOST_LINES = 40


def report(root: Path, *, smooth: int | None) -> int:
    if smooth is not None and smooth < 1:
        raise ConfigError(f"--smooth {smooth} is not a number of iterations. Give 1, for none, or more.")
    findings = Findings.read(root)
    summary = summarise(findings)
    findings.notes += notes_on_gaps(findings)
    path = write_report(root, findings, summary, smooth=smooth)
    table = tables.readable(summary).filter(
        ["task", "variant", "runs", "active", "passive", "relative", "gap closed"]
    )
    for lines in (table.to_string(index=False).splitlines(), findings.notes):
        rest = [f"... and {len(lines) - _MOST_LINES:,} more in the report."] * (len(lines) > _MOST_LINES)
        for line in lines[:_MOST_LINES] + rest:
            print(line)
    print(f"Report: {path}")
    return 0
