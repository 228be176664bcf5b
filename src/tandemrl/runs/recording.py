"""What `Trainer(output_dir=...)` does around training: lock the folders, load them, and keep them."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from tandemrl.callbacks import Callback, Probe
from tandemrl.runs import forking
from tandemrl.runs.recorder import NamedJobs, RecordedPair, Recorder
from tandemrl.tandem.pair import ActivePassivePair

if TYPE_CHECKING:
    from tandemrl.trainer import Trainer

# How long to wait for a process that is saving on its way out.
_PATIENCE_SECONDS = 2


class Assignment(NamedTuple):
    """The `output_dir` of a pair whose jobs are known already. `command` goes into their `run.json`."""

    jobs: NamedJobs
    command: str
    should_stop: Callable[[], bool]


@contextmanager
def recording(
    trainer: Trainer, pair: ActivePassivePair, output_dir: str | Path | Assignment
) -> Iterator[list[Callback]]:
    """The callbacks to train with. By then `pair` is set up, and stands where its checkpoints do."""
    with ExitStack() as stack:
        assert isinstance(output_dir, Assignment)
        jobs = [job for job, _ in output_dir.jobs]
        trainer.setup(pair)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for job in jobs:
            stack.enter_context(job.folder.lock(until=deadline))
            job.check()
            job.checkpoint()
        for job in filter(forking.needs_trunk, jobs):
            forking.take_trunk(job)
        group = RecordedPair(pair, output_dir.jobs)
        group.saver.load()
        if len(jobs) == 1:
            group.observers += [(each, jobs[0]) for each in trainer.callbacks if not isinstance(each, Probe)]
        try:
            yield [Recorder([group], command=output_dir.command, should_stop=output_dir.should_stop)]
        except Exception as error:
            for job in jobs:
                job.fail(error)
            raise
        for job in jobs:
            job.conclude()
