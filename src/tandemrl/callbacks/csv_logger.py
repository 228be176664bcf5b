import csv
import io
from pathlib import Path

from tandemrl.callbacks.base import Logger
from tandemrl.files import write_atomically
from tandemrl.record import COLUMNS, TIMINGS, Row


class CSVLogger(Logger):
    """Writes `results.csv` in `folder`. A value that was not measured is an empty cell."""

    def __init__(self, folder: str | Path) -> None:
        self.path = Path(folder) / "results.csv"

    def __str__(self) -> str:
        return str(self.path)

    def holds_results(self) -> bool:
        return self.path.exists()

    def replace(self, rows: list[Row]) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(self.path, _lines([{column: column for column in COLUMNS}]) + _lines(_rounded(rows)))

    def append(self, rows: list[Row]) -> None:
        with self.path.open("ab") as file:
            file.write(_lines(_rounded(rows)))


def _rounded(rows: list[Row]) -> list[Row]:
    return [row | {column: round(row[column], 2) for column in TIMINGS if column in row} for row in rows]


def _lines(rows: list[Row]) -> bytes:
    text = io.StringIO()
    csv.DictWriter(text, COLUMNS, extrasaction="ignore", lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
