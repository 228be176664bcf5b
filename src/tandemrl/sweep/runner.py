"""Trains a task's jobs in one process, each from its own checkpoint, sharing whatever they have in common.

The work goes in stretches. A stretch takes the jobs that are furthest behind and have the same active
agent, and ends where they part at a fork, meet a job that was ahead, or finish. Each stretch starts from
the checkpoints and ends by writing them, so forking, resuming and recovering are one mechanism.
"""

import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

from tandemrl.config import build
from tandemrl.errors import BusyError, DivergenceError, TandemError, describe, is_full_disk
from tandemrl.runs.job_callbacks import for_jobs
from tandemrl.runs.placement import Placed, traceback_of
from tandemrl.runs.recorder import RecordedPair, Recorder, build_pair
from tandemrl.runs.saver import active_fingerprint
from tandemrl.sweep.grouping import seedless_key
from tandemrl.tandem.schedule import Schedule
from tandemrl.trainer import Trainer
from tandemrl.utils.grouping import group_by
from tandemrl.utils.held import LostFolderError

# How long to wait for a process that is saving these jobs on its way out.
_PATIENCE_SECONDS = 5


@dataclass(eq=False)
class _Member:
    job: Placed
    step: int = 0
    alone: bool = False
    # The fingerprint of the active agent in its checkpoint.
    agent: str | None = None
    # Actors on Dask play otherwise after any interruption. Their jobs share an active agent only for as
    # long as they save the same one, which this names.
    lineage: str | None = None

    @property
    def schedule(self) -> Schedule:
        return self.job.config.schedule.plain()

    @property
    def fork_step(self) -> int:
        """Where it leaves the trunk, or else ends."""
        fork, trainer = self.job.config.schedule.fork_iteration, self.job.config.trainer
        return trainer.total_steps + 1 if fork is None else fork * trainer.train_steps

    def branch(self, step: int) -> Schedule | None:
        """Jobs of a family can share an active agent at `step` if this is the same. None: the trunk."""
        return self.schedule if step >= self.fork_step else None


class Runner:
    """`command` is recorded in each folder. `device` replaces `auto` and `cuda`, to choose among GPUs."""

    def __init__(
        self,
        *,
        command: str,
        should_stop: Callable[[], bool],
        device: str | None = None,
        spare_core: bool = True,
    ) -> None:
        self._command, self._should_stop = command, should_stop
        self._device, self._spare_core = device, spare_core
        self._waiting: list[_Member] = []
        self.errors: list[Exception] = []
        self.refusals: dict[Placed, str] = {}

    def run(self, jobs: Sequence[Placed]) -> None:
        """A job's failure goes to `errors`, and to its folder or else to `refusals`.

        A job that another process holds is skipped.
        """
        deadline = time.monotonic() + _PATIENCE_SECONDS
        with ExitStack() as locks:
            for job in jobs:
                job.started = False
                try:
                    locks.enter_context(job.folder.lock(until=deadline, in_sweep=True))
                    job.folder.check_present()
                    job.check()
                except (TandemError, OSError) as error:
                    self.errors.append(error)
                    if not isinstance(error, BusyError):
                        self.refusals[job] = describe(error)
                else:
                    self._waiting.append(_Member(job))
            self._refresh(list(self._waiting))
            while self._waiting and not self._should_stop():
                self._stretch(*self._next_stretch())

    def _refresh(self, members: Sequence[_Member]) -> None:
        """Read from their folders where these jobs stand."""
        for member in members:
            job = member.job
            try:
                job.folder.check_present()
                job.conclude()
                if job.finished:
                    self._waiting.remove(member)
                elif manifest := job.checkpoint():
                    member.step, member.agent = manifest.step, active_fingerprint(job.store(), manifest)
                    member.lineage = manifest.active.name if job.config.collector.name == "dask" else None
                    member.alone |= manifest.replay is None
            except (TandemError, OSError) as error:
                self._fail([member], error)

    def _next_stretch(self) -> tuple[list[list[_Member]], int]:
        """For each seed, the jobs that share an active agent; and the step at which to stop."""
        lead = min(self._waiting, key=lambda member: member.step)
        end = lead.job.config.trainer.total_steps
        if lead.alone:
            return [[lead]], end
        others = [member for member in self._waiting if not member.alone and member.lineage == lead.lineage]
        level = [m for m in others if (m.step, m.branch(m.step)) == (lead.step, lead.branch(lead.step))]
        seeds = group_by(level, lambda member: (member.job.config.seed, member.agent))
        seeds = group_by(seeds, lambda group: tuple(seedless_key(member.job.config) for member in group))[0]
        stops = [
            ahead.step
            for ahead in others
            if ahead.step > lead.step
            and any(m.branch(ahead.step) == ahead.branch(ahead.step) for m in seeds[0])
        ]
        if len({member.schedule for member in seeds[0]}) > 1:
            stops += [member.fork_step for member in seeds[0]]
        return seeds, min([end, *stops])

    def _stretch(self, seeds: list[list[_Member]], until_step: int) -> None:
        members = [member for group in seeds for member in group]
        groups: list[RecordedPair] = []
        ended: list[Placed] = []
        try:
            groups.extend(map(_group, seeds))
            self._train(groups, until_step)
            ended = [job for group in groups for job, _ in group.jobs if group.has_ended(job)]
        except DivergenceError as error:
            self._fail([member for member in members if member.job.config.seed == error.seed], error)
        except LostFolderError:
            pass  # `_refresh` finds whose it is. The other jobs go on from their checkpoints.
        except Exception as error:
            if len(members) == 1 or is_full_disk(error):
                self._fail(members, error)
            for member in members:  # Run apart, only the one at fault will fail.
                member.alone = True
        finally:
            _close(groups)
        self._refresh([member for member in members if member in self._waiting])
        # Whatever its status says, a job that has ended is not trained again.
        self._waiting = [member for member in self._waiting if member.job not in ended]

    def _train(self, groups: Sequence[RecordedPair], until_step: int) -> None:
        config = groups[0].jobs[0][0].config
        recorder = Recorder(groups, command=self._command, should_stop=self._should_stop)
        device = self._device if self._device and config.trainer.device in ("auto", "cuda") else None
        placement: dict[str, Any] = {
            "device": device or config.trainer.device,
            "threads": config.trainer.threads or (None if self._spare_core else 1),
        }
        trainer = Trainer(
            **build.trainer_settings(config) | placement, callbacks=[recorder, *for_jobs(groups)]
        )
        for group in groups:
            trainer.setup(group.pair)
            group.saver.load()
        trainer.fit_together([group.pair for group in groups], until_step=until_step)

    def _fail(self, members: Sequence[_Member], error: Exception) -> None:
        for member in members:
            if not member.job.fail(error):
                self.refusals[member.job] = describe(error)
            self._waiting.remove(member)
        self.errors.append(TandemError(traceback_of(error) or describe(error)))


def _close(groups: Sequence[RecordedPair]) -> None:
    for group in groups:
        with suppress(Exception):  # What has been saved does not depend on it.
            group.pair.close()


def _group(members: Sequence[_Member]) -> RecordedPair:
    """On a trunk that several schedules share, the passive learners of those that fork do not exist yet."""
    schedules = {member.schedule for member in members}
    schedule = schedules.pop() if len(schedules) == 1 else Schedule()
    jobs = [
        (member.job, f"passive{index or ''}" if member.schedule == schedule else None)
        for index, member in enumerate(members)
    ]
    return RecordedPair(build_pair(jobs, schedule), jobs)
