import csv
import io
from pathlib import Path

from tandemrl.callbacks.base import Logger
from tandemrl.tandem.record import COLUMNS, Row, further_columns, is_timing
from tandemrl.utils.files import write_atomically
from tandemrl.utils.held import AnyPath


class CSVLogger(Logger):
    """Writes `results.csv` in `folder`. A value that was not measured is an empty cell."""

    def __init__(self, folder: str | AnyPath) -> None:
        self.path = (Path(folder) if isinstance(folder, str) else folder) / "results.csv"
        self._rows: list[Row] = []
        self._columns = list(COLUMNS)

    def __str__(self) -> str:
        return str(self.path)

    def holds_results(self) -> bool:
        return self.path.exists()

    def replace(self, rows: list[Row]) -> None:
        self._rows, self._columns = list(rows), [*COLUMNS, *further_columns(rows)]
        self.path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(
            self.path, self._lines([{column: column for column in self._columns}, *map(_rounded, rows)])
        )

    def append(self, rows: list[Row]) -> None:
        self._rows += rows
        if set(further_columns(rows)) - set(self._columns) or not self.path.exists():
            self.replace(self._rows)
            return
        with self.path.open("ab") as file:
            file.write(self._lines(list(map(_rounded, rows))))

    def _lines(self, rows: list[Row]) -> bytes:
        text = io.StringIO()
        csv.DictWriter(text, self._columns, extrasaction="ignore", lineterminator="\n").writerows(rows)
        return text.getvalue().encode()


def _rounded(row: Row) -> Row:
    return {column: round(value, 2) if is_timing(column) else value for column, value in row.items()}
