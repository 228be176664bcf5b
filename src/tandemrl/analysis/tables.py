"""The summary as CSV, Markdown and LaTeX. In each, a name stays text."""

import math
import re
from collections.abc import Callable, Sequence
from functools import partial

import pandas as pd

from tandemrl.analysis.summary import DIFFERENCES, GAP, MEASURES

TEXT = ("task", "variant", "baseline")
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
    safe = {
        key: summary[key].astype("string").str.replace(r"^(?=[=+\-@\s])", "'", regex=True) for key in TEXT
    }
    return summary.assign(**safe).to_csv(index=False, lineterminator="\n", float_format="%.6g")


def readable(summary: pd.DataFrame) -> pd.DataFrame:
    """Strings, each estimate with its interval in one cell, and no column that says nothing."""
    columns = {}
    for name in summary:
        if name in (*MEASURES, *DIFFERENCES, GAP):
            columns[name] = list(
                map(_interval, summary[name], summary[f"{name}_low"], summary[f"{name}_high"])
            )
        elif not name.endswith(("_low", "_high", "_mean")):
            spell = _one_line if name in TEXT else "{:,}".format
            columns[name] = ["" if pd.isna(value) else spell(value) for value in summary[name]]
    return pd.DataFrame({name.replace("_", " "): c for name, c in columns.items() if set(c) - {"", "0"}})


def as_markdown(table: pd.DataFrame, notes: Sequence[str]) -> str:
    escape = partial(re.sub, r"[\\`*_\[\]<>|&~$@#]|:(?=/)", r"\\\g<0>")
    header, *rows = _escaped(table, escape)
    rule = ["---" if name in TEXT else "---:" for name in table]
    lines = [f"| {' | '.join(row)} |" for row in (header, rule, *rows)]
    return "\n".join([*lines, *[""] * bool(notes), *(f"- {escape(_one_line(note))}" for note in notes), ""])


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
