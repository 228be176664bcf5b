"""Signals that ask a run to save and stop."""

import signal
import time
from types import FrameType

# A second Ctrl-C this long after the first stops at once. Some tools send each signal twice.
_IMPATIENCE_SECONDS = 1.0


class StopSignals:
    """From its creation on, remembers the first such signal in `received`."""

    def __init__(self) -> None:
        self.received: int | None = None
        self._when = 0.0
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
            signal.signal(number, self._handle)
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As under nohup.
            signal.signal(signal.SIGHUP, self._handle)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if self.received is None:
            self.received, self._when = number, time.monotonic()
        elif number == signal.SIGINT and time.monotonic() > self._when + _IMPATIENCE_SECONDS:
            raise KeyboardInterrupt
