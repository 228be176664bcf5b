"""The jobs of a pair that a script or a notebook gives to `Trainer(output_dir=...)`."""

from __future__ import annotations

import shlex
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple
from weakref import WeakKeyDictionary

from tandemrl.callbacks import CSVLogger, TensorBoardLogger
from tandemrl.config.schema import Config
from tandemrl.errors import ConfigError
from tandemrl.runs.describe import configs
from tandemrl.runs.fingerprint import fingerprint
from tandemrl.runs.placement import Placed, output_root, place
from tandemrl.runs.signals import StopSignals
from tandemrl.runs.store import File
from tandemrl.tandem.pair import ActivePassivePair
from tandemrl.utils.grouping import group_by

if TYPE_CHECKING:
    from tandemrl.trainer import Trainer


class _Job(NamedTuple):
    config: Config
    label: dict[str, str]


class _Left(NamedTuple):
    """How a fit left a pair, and the active agent's file in each of its checkpoints."""

    weights: str
    files: list[File | None]


_left: WeakKeyDictionary[ActivePassivePair, _Left] = WeakKeyDictionary()


def command() -> str:
    return shlex.join(["python", *sys.orig_argv[1:]])


def place_jobs(trainer: Trainer, pair: ActivePassivePair, root: Path) -> list[tuple[Placed, str]]:
    """`root` is the folder of a pair with one passive learner. With several, each has its own in it."""
    if fault := _unrecordable(trainer, pair):
        raise ConfigError(f"output_dir={root} cannot record this run: {fault}, or leave out output_dir.")
    jobs = configs(trainer, pair)
    for same in group_by(jobs, lambda name: jobs[name].digest()):
        if len(same) > 1:
            raise ConfigError(
                f"The passive learners {' and '.join(same)} have the same settings. Remove one."
            )
    labelled = [_Job(config, {"passive": name, "seed": str(pair.seed)}) for name, config in jobs.items()]
    return list(zip(place(labelled, output_root(str(root)), is_sweep=len(jobs) > 1), jobs, strict=True))


def _unrecordable(trainer: Trainer, pair: ActivePassivePair) -> str | None:
    if type(pair) is not ActivePassivePair:
        return f"the settings do not say what {type(pair).__name__} does. Use an ActivePassivePair"
    if not pair.passive:
        return "a run's folder is that of a passive learner, and the pair has none. Add one"
    if len(pair.passive) > 1 and any(each.settings.play_share for each in pair.passive.values()):
        return "a learner with play_share steers the others' data. Give it a pair of its own"
    for logger in trainer.callbacks:
        if isinstance(logger, CSVLogger | TensorBoardLogger):
            return (
                f"the folder gets results.csv and TensorBoard's files anyway. Remove {type(logger).__name__}"
            )
    expected = _left[pair].weights if pair in _left else _weights(like(pair, list(pair.passive)))
    if _weights(pair) != expected:
        return (
            "the pair has been trained or changed in a way that the folder would not show. Build the pair "
            "again, which then continues from any checkpoint there"
        )
    return None


def like(pair: ActivePassivePair, names: list[str]) -> ActivePassivePair:
    """A new pair with the same recipes, and the passive learners of these names."""
    return ActivePassivePair(
        pair.make_env.make,
        active=pair.active.spec,
        passive={name: pair.passive[name].settings for name in names},
        replay=pair.replay_settings,
        epsilon=pair.epsilon,
        schedule=pair.schedule,
        collector=pair.collector_settings,
        update_period=pair.update_period,
        rescale=pair.rescales,
        reward_clip=pair.reward_clip,
        seed=pair.seed,
        space=pair.space,
    )


def holds_checkpoints(pair: ActivePassivePair, jobs: list[Placed]) -> bool:
    """Whether an earlier fit has left `pair` at the jobs' checkpoints. Raises if it left it at others."""
    if pair in _left and _left[pair].files != _active_files(jobs):
        raise ConfigError(
            f"This pair was trained in another output_dir, or {jobs[0].folder.path} has changed since. Build "
            "the pair again, which then continues from any checkpoint there."
        )
    return pair in _left


def remember(pair: ActivePassivePair, jobs: list[Placed]) -> None:
    _left[pair] = _Left(_weights(pair), _active_files(jobs))


def _active_files(jobs: list[Placed]) -> list[File | None]:
    return [manifest.active if (manifest := job.store().manifest()) else None for job in jobs]


def _weights(pair: ActivePassivePair) -> str:
    learners = [pair.active, *(agent.learner for agent in pair.passive.values())]
    weights = [(each.tensors["online"], each.tensors["target"]) for each in learners]
    return fingerprint((pair.step, len(pair.results), weights))


@contextmanager
def deferred_signals() -> Iterator[Callable[[], bool]]:
    """Says whether Ctrl-C or the like has come. It takes its usual effect on leaving, once all is saved."""
    if threading.current_thread() is not threading.main_thread():  # Signals never come to this one.
        yield lambda: False
        return
    signals = StopSignals()
    try:
        yield lambda: bool(signals.received)
    finally:
        signals.restore()
    if signals.received:
        signal.raise_signal(signals.received)
