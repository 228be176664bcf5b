"""Reading `results.csv`, as we write it or as a spreadsheet saves it again."""

import io
import re
from pathlib import Path

import numpy as np
import pandas as pd

from tandemrl.errors import TandemError
from tandemrl.tandem.record import COLUMN_NAME, COLUMNS

AGENTS = ("active", "passive")
REPEAT = "repeat the command or script that trained the run: it writes the file again from the checkpoint"
REBUILD = f"Delete results.csv and {REPEAT}. If the folder has no checkpoint, restore the original file."
_NEEDED = ("iteration", "step", "agent", "eval_return")
_HEADER = re.compile(r"^(?=.*\biteration\b)(?=.*\bagent\b).*?([,;\t|]).*$", re.MULTILINE | re.IGNORECASE)


class ResultsError(TandemError):
    """A `results.csv` whose numbers cannot be trusted."""

    def __init__(self, fault: str) -> None:
        super().__init__(f"results.csv {fault}. {REBUILD}")


def read_results(path: Path, *, train_steps: int) -> dict[str, np.ndarray]:
    """`COLUMNS`, and further ones that hold only numbers, with the rows in order of iteration and agent."""
    try:
        text = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise ResultsError("is not UTF-8 text") from None
    if not (header := _HEADER.search(text)):
        raise ResultsError(f"has no header with the columns {', '.join(_NEEDED)}")
    table = _parse(text[header.start() :], separator=header[1])
    if missing := [column for column in _NEEDED if column not in table]:
        raise ResultsError(f"lacks the column {missing[0]}")
    filled = ~pd.isna(table.to_numpy()).all(1)
    lines = np.flatnonzero(filled) + text.count("\n", 0, header.start()) + 2
    empty = np.full(len(lines), np.nan)
    further = [name for name in table if name not in COLUMNS and COLUMN_NAME.fullmatch(name)]
    cells = {
        name: table[name].to_numpy()[filled] if name in table else empty for name in (*COLUMNS, *further)
    }

    def refuse(name: str, wrong: np.ndarray, fault: str) -> None:
        if wrong.any():
            row = np.flatnonzero(wrong)[0]
            raise ResultsError(f"has {name} '{cells[name][row]}' in line {lines[row]}, which {fault}")

    body = text[header.end() :]
    decimal_comma = bool(re.search(r'"-?\d+,\d' if header[1] == "," else r"\d,\d", body))
    if decimal_comma and re.search(r"\d\.\d", body):
        raise ResultsError("has both commas and points in its numbers, so the decimal mark is unclear")
    columns: dict[str, np.ndarray] = cells | {
        "agent": np.strings.lower(np.strings.strip(cells["agent"].astype(str)))
    }
    for name in (name for name in cells if name != "agent" and cells[name].dtype.kind not in "if"):
        words = pd.Series(cells[name], dtype=str).str.strip().replace("", np.nan)
        numbers = pd.to_numeric(words.str.replace(",", ".") if decimal_comma else words, errors="coerce")
        if name in further and (words.notna() & numbers.isna()).any():  # Somebody's notes.
            del columns[name]
            continue
        refuse(name, words.notna() & numbers.isna(), "is not a plain number")
        columns[name] = numbers.to_numpy(float)
    iteration, agent = columns["iteration"], columns["agent"]
    refuse("agent", ~np.isin(agent, AGENTS), "is neither active nor passive")
    refuse("iteration", ~(iteration >= 0) | (iteration != iteration.round()), "is not a whole number")
    refuse("step", columns["step"] != iteration * train_steps, f"is not its iteration x {train_steps}")
    refuse("eval_return", np.isinf(columns["eval_return"]), "is not finite")
    _, order = np.unique(2 * iteration + (agent == "passive"), return_index=True)
    refuse("iteration", ~np.isin(np.arange(len(lines)), order), "is there twice for one agent")
    return {name: column[order] for name, column in columns.items()} | {
        name: columns[name][order].astype(int) for name in ("iteration", "step")
    }


def _parse(text: str, *, separator: str) -> pd.DataFrame:
    whole, _, last = text.rpartition("\n")
    if whole and last.count(separator) < text.partition("\n")[0].count(separator):
        text = whole  # A running job is writing that line.
    try:
        table = pd.read_csv(
            io.StringIO(re.sub(r"(?m)^ +$", "", text)),
            sep=separator,
            skip_blank_lines=False,
            keep_default_na=False,
            na_values=["", "nan"],  # An exploded learner's diagnostics can be NaN.
        )
    except pd.errors.ParserError as error:
        raise ResultsError(f"is not a table ({str(error).strip()})") from None
    if not isinstance(table.index, pd.RangeIndex):
        raise ResultsError("has more cells in a row than in its header")
    table.columns = [name.strip().lower() for name in table]
    if table.columns.has_duplicates:
        raise ResultsError("has a column twice")
    return table
