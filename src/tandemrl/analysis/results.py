"""Reading `results.csv`, as we write it or as a spreadsheet saves it again."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd

from tandemrl.errors import TandemError
from tandemrl.record import COLUMNS

AGENTS = ("active", "passive")
_NEEDED = ("iteration", "step", "agent", "eval_return")
_HEADER = re.compile(r"^(?=.*\biteration\b)(?=.*\bagent\b).*?([,;\t|]).*$", re.MULTILINE | re.IGNORECASE)


class ResultsError(TandemError):
    """A `results.csv` whose numbers cannot be trusted."""

    def __init__(self, fault: str) -> None:
        super().__init__(f"results.csv {fault}. Restore the original file.")


def read_results(path: Path, *, train_steps: int) -> pd.DataFrame:
    """`COLUMNS`, by iteration and agent."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise ResultsError("is not UTF-8 text") from None
    if not (header := _HEADER.search(text)):
        raise ResultsError(f"has no header with the columns {', '.join(_NEEDED)}")
    table = _parse(text[header.start() :], separator=header[1])
    if missing := [column for column in _NEEDED if column not in table]:
        raise ResultsError(f"lacks the column {missing[0]}")
    table.index += text.count("\n", 0, header.start()) + 2  # Line numbers.
    table = table.reindex(columns=COLUMNS).dropna(how="all")
    agents = table.pop("agent").astype(str).str.strip().str.lower()
    decimal_comma = header[1] != "," and any(
        table[column].str.contains(",").any() for column in table.select_dtypes(exclude="number")
    )
    if decimal_comma and "." in text[header.end() :]:
        raise ResultsError("has both commas and points in its numbers, so the decimal mark is unclear")
    for column in table.select_dtypes(exclude="number"):
        cells = table[column].astype(str).str.strip().replace("", np.nan)
        numbers = pd.to_numeric(cells.str.replace(",", ".") if decimal_comma else cells, errors="coerce")
        _refuse(cells, cells.notna() & numbers.isna(), "is not a plain number")
        table[column] = numbers
    _refuse(agents, ~agents.isin(AGENTS), "is neither active nor passive")
    _refuse(table.iteration, ~(table.iteration % 1 == 0) | (table.iteration < 0), "is not a whole number")
    _refuse(table.step, table.step != table.iteration * train_steps, f"is not its iteration x {train_steps}")
    _refuse(table.eval_return, np.isinf(table.eval_return), "is not finite")
    table.insert(2, "agent", agents)
    table = table.astype({"iteration": int, "step": int}).sort_values(["iteration", "agent"])
    _refuse(table.iteration, table.duplicated(["iteration", "agent"]), "is there twice for one agent")
    return table.reset_index(drop=True)


def _parse(text: str, *, separator: str) -> pd.DataFrame:
    whole, _, last = text.rpartition("\n")
    if whole and last.count(separator) < text.partition("\n")[0].count(separator):
        text = whole  # A running job is writing that line.
    try:
        table = pd.read_csv(
            io.StringIO(text), sep=separator, skip_blank_lines=False, keep_default_na=False, na_values=[""]
        )
    except pd.errors.ParserError as error:
        raise ResultsError(f"is not a table ({str(error).strip()})") from None
    if not isinstance(table.index, pd.RangeIndex):
        raise ResultsError("has more cells in a row than in its header")
    table.columns = table.columns.str.strip().str.lower()
    if table.columns.has_duplicates:
        raise ResultsError("has a column twice")
    return table


def _refuse(cells: pd.Series, wrong: pd.Series, fault: str) -> None:
    if wrong.any():
        line = wrong.idxmax()
        raise ResultsError(f"has {cells.name} '{cells[line]}' in line {line}, which {fault}")
