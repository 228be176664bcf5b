"""Training the one job of a command that is no sweep, as a script would."""

import logging
from contextlib import closing

from tandemrl.callbacks import Callback, ProgressBar
from tandemrl.config import build
from tandemrl.config.effects import cautions
from tandemrl.errors import TandemError
from tandemrl.runs.placement import Placed, traceback_of
from tandemrl.runs.recorder import build_pair
from tandemrl.runs.recording import Assignment
from tandemrl.runs.signals import StopSignals
from tandemrl.tandem.pair import ActivePassivePair
from tandemrl.trainer import Trainer

log = logging.getLogger(__name__)


def fit(job: Placed, command: str) -> int | None:
    """Returns the signal that stopped the run, if any."""
    config, jobs = job.config, [(job, "passive")]
    with closing(build_pair(jobs, config.schedule.plain())) as pair:
        trainer = Trainer(
            **build.trainer_settings(config),
            callbacks=[_Announcement(job), *build.callbacks(config), ProgressBar()],
            output_dir=Assignment(jobs, command, should_stop=lambda: bool(signals.received)),
        )
        signals = StopSignals()
        try:
            trainer.fit(pair)
        except Exception as error:
            if details := traceback_of(error):
                raise TandemError(details) from None
            raise
    return signals.received


class _Announcement(Callback):
    """Says what the run will do, once nothing can refuse it any more."""

    def __init__(self, job: Placed) -> None:
        self._job = job

    def on_fit_start(self, trainer: Trainer, pair: ActivePassivePair) -> None:
        for caution in cautions(self._job.config):
            log.warning(caution)
        opening = f"{'Continuing' if pair.step else 'Training'} in {self._job.folder.path}"
        print(opening, *trainer.describe(pair), sep="\n", flush=True)
