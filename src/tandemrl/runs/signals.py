"""Signals that ask a run to save and stop."""

import signal
import time
from types import FrameType

# A second Ctrl-C this long after the first stops at once. Some tools send each signal twice.
_IMPATIENCE_SECONDS = 1.0
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2, signal.SIGHUP)


class StopSignals:
    """From its creation on, remembers the first such signal in `received`."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._when = 0.0
        numbers = set(STOP_SIGNALS)
        if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:  # As under nohup.
            numbers.remove(signal.SIGHUP)
        self._before = {number: signal.signal(number, self._handle) for number in numbers}

    def restore(self) -> None:
        """Put back the handlers from before."""
        for number, handler in self._before.items():
            signal.signal(number, handler or signal.SIG_DFL)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self.received is None:
            self.received, self._when = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() > self._when + _IMPATIENCE_SECONDS:
            raise KeyboardInterrupt
