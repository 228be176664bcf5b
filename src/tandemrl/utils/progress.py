"""Progress on the standard error stream: a bar on a terminal, and plain lines elsewhere."""

import shutil
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from typing import Any, TypeVar

from tqdm import tqdm

Item = TypeVar("Item")

_LINE_SECONDS = 10
_TAIL = "{rate_noinv_fmt}, {remaining} left{postfix}"


class Meter:
    def __init__(self, label: str, *, total: int, done: int = 0, unit: str, delay: float = 0) -> None:
        """Nothing shows for the first `delay` seconds."""
        self._plain = not (sys.stderr and sys.stderr.isatty())
        middle = ", {n_fmt}/{total_fmt}, " if self._plain else "|{bar}| "
        self._options: dict[str, Any] = {
            "total": total,
            "initial": done,
            "unit": f" {unit}",
            "unit_scale": total > 9999,
            "bar_format": f"{label} ".lstrip() + "{percentage:3.0f}%" + middle + _TAIL,
        }
        self._started = time.monotonic()
        self._next_line = self._started + delay
        columns, rows = shutil.get_terminal_size()
        self._bar = tqdm(
            disable=self._plain, smoothing=0, ncols=columns - 1, nrows=rows, delay=delay, **self._options
        )

    def show(self, done: int, note: str = "", *, force: bool = False) -> None:
        if not self._plain:
            self._bar.set_postfix_str(note, refresh=False)
            self._bar.update(done - self._bar.n)
        elif sys.stderr and (force or time.monotonic() >= self._next_line):
            now = time.monotonic()
            self._next_line = now + _LINE_SECONDS
            line = tqdm.format_meter(done, elapsed=now - self._started, postfix=note, **self._options)
            with suppress(OSError):  # A closed pipe must not end a run.
                print(line, file=sys.stderr, flush=True)

    def close(self) -> None:
        self._bar.close()


def counted(items: Iterable[Item], label: str, *, total: int, unit: str) -> Iterator[Item]:
    """`items`, with progress shown if they take a while."""
    with closing(Meter(label, total=total, unit=unit, delay=2)) as meter:
        for done, item in enumerate(items, 1):
            yield item
            meter.show(done)
