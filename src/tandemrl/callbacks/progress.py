from __future__ import annotations

from typing import TYPE_CHECKING

from tandemrl.callbacks.base import Callback
from tandemrl.utils.progress import Meter

if TYPE_CHECKING:
    from tandemrl.tandem.pair import ActivePassivePair
    from tandemrl.trainer import Trainer


class ProgressBar(Callback):
    """Shows each agent's latest return, the speed (evaluation included) and the time left."""

    _meter: Meter | None = None

    def on_progress(self, trainer: Trainer, pair: ActivePassivePair) -> None:
        self._show(trainer, pair, force=False)

    def on_fit_end(self, trainer: Trainer, pair: ActivePassivePair) -> None:
        self._show(trainer, pair, force=True)

    def _show(self, trainer: Trainer, pair: ActivePassivePair, *, force: bool) -> None:
        settings = trainer.settings
        self._meter = self._meter or Meter(
            "", total=settings.total_steps, done=pair.step, unit="steps", delay=1
        )
        notes = []
        for name, learner in pair.learners.items():
            notes += [
                f"{name} {row['eval_return']:.1f}" for row in learner.record.rows[-1:] if "eval_return" in row
            ]
        notes.append(f"iteration {pair.step // settings.train_steps}/{settings.iterations}")
        if progress := pair.evaluator.progress:
            notes.append(f"evaluating: {progress[0]:,} steps of at least {progress[1]:,.0f}")
        self._meter.show(pair.step, ", ".join(notes), force=force)

    def close(self) -> None:
        if self._meter:
            self._meter.close()
            self._meter = None
