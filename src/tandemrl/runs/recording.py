"""What `Trainer(output_dir=...)` does around training: lock the folders, load them, and keep them."""

from __future__ import annotations

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tandemrl.callbacks import Callback, Probe
from tandemrl.errors import ConfigError
from tandemrl.runs import forking, scripts
from tandemrl.runs.placement import Placed
from tandemrl.runs.recorder import RecordedPair, Recorder
from tandemrl.runs.saver import active_fingerprint
from tandemrl.runs.table import change_notices
from tandemrl.tandem.pair import ActivePassivePair
from tandemrl.utils.grouping import group_by

if TYPE_CHECKING:
    from tandemrl.trainer import Trainer

log = logging.getLogger(__name__)

# How long to wait for a process that is saving on its way out.
_PATIENCE_SECONDS = 2


class Assignment(NamedTuple):
    """The `output_dir` of a pair whose jobs are known already. `command` goes into their `run.json`.

    Each job comes with its passive learner's name in the pair.
    """

    jobs: list[tuple[Placed, str]]
    command: str
    should_stop: Callable[[], bool]


@contextmanager
def recording(
    trainer: Trainer, pair: ActivePassivePair, output_dir: str | Path | Assignment
) -> Iterator[list[Callback]]:
    """The callbacks to train with. By then `pair` is set up, and stands where its checkpoints do."""
    if isinstance(output_dir, Assignment):
        trainer.setup(pair)
        with _locked(output_dir), _loaded(trainer, pair, output_dir) as callbacks:
            yield callbacks
        return
    root = Path(output_dir).expanduser()
    named = scripts.place_jobs(trainer, pair, root)
    jobs = [job for job, _ in named]
    trainer.setup(pair)
    for line in change_notices(root, [job.folder for job in jobs]):
        log.warning(line)
    with scripts.deferred_signals() as should_stop:
        work = Assignment(named, scripts.command(), should_stop)
        is_loaded = scripts.holds_checkpoints(pair, jobs)
        with _locked(work):
            if not _catch_up(trainer, pair, work):
                raise KeyboardInterrupt
            _check_one_active_agent(work)
            with _loaded(trainer, pair, work, is_loaded=is_loaded) as callbacks:
                yield callbacks
            scripts.remember(pair, jobs)
        if not all(job.finished for job in jobs):
            log.warning("Stopped and saved at step %s in %s. Fit again to continue.", f"{pair.step:,}", root)


@contextmanager
def _locked(work: Assignment) -> Iterator[None]:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    with ExitStack() as locks:
        for job, _ in sorted(work.jobs, key=lambda each: not each[0].has_work):  # A refusal makes no folder.
            locks.enter_context(job.folder.lock(until=deadline))
            job.check()
            job.checkpoint()
        yield


@contextmanager
def _loaded(
    trainer: Trainer, pair: ActivePassivePair, work: Assignment, *, is_loaded: bool = False
) -> Iterator[list[Callback]]:
    jobs = [job for job, _ in work.jobs]
    for job in filter(forking.needs_trunk, jobs):
        forking.take_trunk(job)
    group = RecordedPair(pair, work.jobs)
    group.saver.load(into_pair=not is_loaded)
    if len(jobs) == 1:
        group.observers += [(each, jobs[0]) for each in trainer.callbacks if not isinstance(each, Probe)]
    recorder = Recorder([group], command=work.command, should_stop=work.should_stop)
    try:
        yield [] if all(job.finished for job in jobs) else [recorder]
    except Exception as error:
        for job in jobs:
            job.fail(error)
        raise
    for job in jobs:
        job.conclude()


def _check_one_active_agent(work: Assignment) -> None:
    """A pair has one active agent, so checkpoints that hold different ones cannot continue in it."""
    agents = {}
    for job, name in work.jobs:
        if manifest := job.store().manifest():
            agents[name] = active_fingerprint(job.store(), manifest)
    if len(parties := group_by(agents, agents.get)) > 1:
        raise ConfigError(
            f"The passive learners {' and '.join(map(str, parties))} have followed different active agents: "
            "the code, a library or the hardware has changed, or no seed determines the environment. To "
            "train them together, choose another output_dir. To continue one, fit it alone in its own folder."
        )


def _catch_up(trainer: Trainer, pair: ActivePassivePair, work: Assignment) -> bool:
    """Bring all checkpoints to one step, unless stopped. A new learner lags, or one whose save was cut."""
    while True:
        steps = {name: saved.step if (saved := job.store().manifest()) else 0 for job, name in work.jobs}
        behind, *ahead = sorted(set(steps.values()))
        if not ahead or work.should_stop():
            return not ahead
        if work.jobs[0][0].config.collector.name == "dask":
            raise ConfigError(
                "The passive learners' checkpoints are of different steps, and actors on Dask would not play "
                "the same again. Fit those that are behind with a pair of their own."
            )
        lagging = work._replace(jobs=[(job, name) for job, name in work.jobs if steps[name] == behind])
        probes = [each for each in trainer.callbacks if isinstance(each, Probe)]
        helper = type(trainer)(
            callbacks=probes, diagnostics=trainer.diagnostics, **trainer.settings.model_dump()
        )
        _check_one_active_agent(lagging)
        with closing(scripts.like(pair, [name for _, name in lagging.jobs])) as other:
            helper.setup(other)
            with _loaded(helper, other, lagging) as callbacks:
                helper.callbacks += callbacks
                helper.fit_together([other], until_step=ahead[0])
