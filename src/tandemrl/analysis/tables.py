"""The summary as CSV, Markdown and LaTeX. In each, a name stays text."""

import math
import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import pandas as pd

from tandemrl.analysis.groups import FAULTS, FEW_SEEDS
from tandemrl.analysis.results import AGENTS
from tandemrl.analysis.summary import ESTIMATES
from tandemrl.utils.grouping import group_by

TEXT = ("task", "variant", "baseline", "run", "software")
MARKS = "d: the learner diverged. e: it exploded. c: it collapsed. -: no value."
_LATEX = {each: f"\\{each}" for each in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # After the end of a row, these two would be read as its options.
    "*": "{*}",
}


def as_csv(summary: pd.DataFrame) -> str:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    texts = summary.filter(TEXT).astype("string")
    safe = {key: texts[key].str.replace(r"^(?=[=+\-@\s])", "'", regex=True) for key in texts}
    return summary.assign(**safe).to_csv(index=False, lineterminator="\n", float_format="%.6g")


def readable(summary: pd.DataFrame) -> pd.DataFrame:
    """Strings, each estimate with its interval in one cell, and no column that says nothing."""
    columns = {}
    for name in summary:
        if name in ESTIMATES:
            columns[name] = list(
                map(_interval, summary[name], summary[f"{name}_low"], summary[f"{name}_high"])
            )
        elif name in FAULTS:
            counts = zip(summary[name], summary[f"{name}_from"], strict=True)
            columns[name] = [f"{count} (from step {step:,})" if count else "0" for count, step in counts]
        elif not name.endswith(("_low", "_high", "_mean", "_from")):
            spell = _one_line if name in TEXT else "{:,}".format
            columns[name] = ["" if pd.isna(value) else spell(value) for value in summary[name]]
    relative = zip(columns["relative"], summary["not_learnt"], strict=True)
    columns["relative"] = [cell or ("undefined" if not_learnt else "") for cell, not_learnt in relative]
    return pd.DataFrame({name.replace("_", " "): c for name, c in columns.items() if set(c) - {"", "0"}})


def readable_seeds(seeds: pd.DataFrame) -> pd.DataFrame:
    """A row for each group of under ten seeds, whose cells list the seeds' values, with `MARKS`."""
    rows = []
    for same in group_by(seeds.to_dict("records"), lambda run: (run["task"], run["variant"])):
        if len(same) < FEW_SEEDS:
            row = {name: _one_line(same[0][name]) for name in ("task", "variant")}
            row["seeds"] = " ".join(str(run["seed"]) for run in same)
            rows.append(
                row | {name: " ".join(_marked(run, name) for run in same) for name in (*AGENTS, "relative")}
            )
    return pd.DataFrame(rows)


def _marked(run: Mapping[Any, Any], name: str) -> str:
    marks = [fault[0] for fault in FAULTS if pd.notna(run.get(f"{name}_{fault}_step"))]
    if name == "passive" and run["collapsed"] and "d" not in marks:
        marks.append("c")
    value = _interval(run[name], math.nan, math.nan) or "-"
    return f"{value}({''.join(marks)})" if marks else value


def as_lines(table: pd.DataFrame) -> list[str]:
    """For a terminal. Cells hold spaces, so bars separate them."""
    rows = [list(table), *table.to_numpy().tolist()]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [" | ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def as_markdown(table: pd.DataFrame, seeds: pd.DataFrame, sections: Mapping[str, Sequence[str]]) -> str:
    escape = partial(re.sub, r"[\\`*_\[\]<>|&~$@#]|:(?=/)", r"\\\g<0>")

    def ruled(table: pd.DataFrame) -> str:
        header, *rows = _escaped(table, escape)
        rule = ["---" if name in TEXT else "---:" for name in table]
        return "\n".join(f"| {' | '.join(row)} |" for row in (header, rule, *rows))

    blocks = [ruled(table)]
    if len(seeds):
        blocks += ["## Each seed", ruled(seeds), MARKS]
    for heading, notes in sections.items():
        blocks += [f"## {heading}", "\n".join(f"- {escape(_one_line(note))}" for note in notes)]
    return "\n\n".join(blocks) + "\n"


def as_latex(table: pd.DataFrame, notes: Sequence[str]) -> str:
    """Needs the booktabs package. The notes are comments."""
    escaped = _escaped(table, lambda text: text.translate(str.maketrans(_LATEX)), "${}$".format)
    header, *rows = (" & ".join(row) + r" \\" for row in escaped)
    alignment = "".join("l" if name in TEXT else "r" for name in table)
    lines = rf"\begin{{tabular}}{{{alignment}}}", r"\toprule", header, r"\midrule", *rows, r"\bottomrule"
    return "\n".join(
        [*lines, r"\end{tabular}", *(f"% {_one_line(note).replace('^', ' ')}" for note in notes), ""]
    )


def _escaped(
    table: pd.DataFrame, text: Callable[[str], str], number: Callable[[str], str] = str
) -> list[list[str]]:
    """The header, then the rows."""

    def numbers(cell: str) -> str:
        return re.sub(r"-[\d.]+", lambda found: number(found[0]), cell)

    ways = [text if name in TEXT else numbers for name in table]
    return [
        list(table),
        *([way(cell) for way, cell in zip(ways, row, strict=True)] for row in table.to_numpy()),
    ]


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _interval(value: float, low: float, high: float) -> str:
    if math.isnan(value):
        return ""
    size = max(abs(each) for each in (value, low, high) if not math.isnan(each))
    digits = 0 if size >= 100 else 1 if size >= 10 else 2
    return f"{value:z.{digits}f}" + ("" if math.isnan(low) else f" [{low:z.{digits}f}, {high:z.{digits}f}]")
