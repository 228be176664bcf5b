"""Progress on the standard error stream: a bar on a terminal, and plain lines elsewhere."""

import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")

_LINE_SECONDS = 10
_FORMAT = "{desc}{percentage:3.0f}%|{bar}| {n_fmt}/{total_fmt}, {rate_noinv_fmt}, {remaining} left{postfix}"


class Meter:
    def __init__(self, label: str, *, total: int, done: int = 0, unit: str, delay: float = 0) -> None:
        """Nothing shows for the first `delay` seconds."""
        self._plain = not sys.stderr.isatty()
        self._options = {
            "total": total,
            "initial": done,
            "unit": f" {unit}",
            "unit_scale": total > 9999,
            "bar_format": _FORMAT.replace("|{bar}|", ",") if self._plain else _FORMAT,
        }
        self._label = f"{label} " if label else ""
        self._started = time.monotonic()
        self._next_line = self._started + delay
        self._bar = tqdm(  # type: ignore[call-overload]
            desc=self._label,
            disable=self._plain,
            smoothing=0,
            dynamic_ncols=True,
            delay=delay,
            **self._options,
        )

    def show(self, done: int, note: str = "", *, force: bool = False) -> None:
        if not self._plain:
            self._bar.set_postfix_str(note, refresh=force)
            self._bar.update(done - self._bar.n)
        elif force or time.monotonic() >= self._next_line:
            now = time.monotonic()
            self._next_line = now + _LINE_SECONDS
            line = tqdm.format_meter(
                done, elapsed=now - self._started, prefix=self._label, postfix=note, **self._options
            )  # type: ignore[arg-type]
            print(line, file=sys.stderr, flush=True)

    def close(self) -> None:
        self._bar.close()


def counted(items: Iterable[Item], label: str, *, total: int, unit: str) -> Iterator[Item]:
    """`items`, with progress shown if they take a while."""
    with closing(Meter(label, total=total, unit=unit, delay=2)) as meter:
        for done, item in enumerate(items):
            meter.show(done)
            yield item
