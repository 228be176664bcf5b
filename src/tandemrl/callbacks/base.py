from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar

from tandemrl.errors import ConfigError
from tandemrl.tandem.record import Row

if TYPE_CHECKING:
    from tandemrl.tandem.pair import ActivePassivePair
    from tandemrl.trainer import Trainer


class Callback:
    """Observes a run and never steers it. Override the hooks that you need.

    Where a run has one folder, `run_folder` says where that lies now. In a sweep, each job has its own
    callbacks.
    """

    run_folder: ClassVar[Path | None] = None

    def on_fit_start(self, trainer: Trainer, pair: ActivePassivePair) -> None:
        """Before the first step. `pair.results` is not empty if the run continues."""

    def on_progress(self, trainer: Trainer, pair: ActivePassivePair) -> None:
        """A few times a second, between steps, during evaluation too."""

    def on_results(self, trainer: Trainer, pair: ActivePassivePair, rows: list[Row]) -> None:
        """Once after each evaluation, with the new row of each learner."""

    def on_fit_end(self, trainer: Trainer, pair: ActivePassivePair) -> None:
        """After the last step, or after `Trainer.stop`."""

    def close(self) -> None:
        """Always called last, after an error too."""


class Logger(Callback, ABC):
    """Mirrors one pair's results somewhere."""

    _pair: ActivePassivePair | None = None

    @abstractmethod
    def holds_results(self) -> bool:
        """Whether the destination is in use."""

    @abstractmethod
    def replace(self, rows: list[Row]) -> None:
        """Make `rows` all that the destination holds."""

    @abstractmethod
    def append(self, rows: list[Row]) -> None: ...

    def on_fit_start(self, trainer: Trainer, pair: ActivePassivePair) -> None:
        if self._pair is not pair and self.holds_results():
            raise ConfigError(f"{self} already holds another run's results. Choose another path.")
        self._pair = pair
        self.replace(pair.results)

    def on_results(self, trainer: Trainer, pair: ActivePassivePair, rows: list[Row]) -> None:
        self.append(rows)
