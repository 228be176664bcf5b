"""`schedule.fork_from`: taking the trunk from another run's checkpoint."""

import logging
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

from tandemrl.config.schema import NOT_IDENTITY, Config
from tandemrl.config.study import Job
from tandemrl.errors import CheckpointError, ConfigError
from tandemrl.runs.folder import RunFolder, find_runs
from tandemrl.runs.placement import Placed
from tandemrl.runs.store import Manifest, Store

log = logging.getLogger(__name__)

_NOT_TRUNK = (*NOT_IDENTITY, "passive", "schedule")


def with_fork_iterations(jobs: Sequence[Job], root: Path) -> list[Job]:
    """Unless the command says when to fork from a source, that is at the end of its latest iteration.

    All seeds and variants of a trunk fork together. Those already in `root` have settled when, though their
    source may have moved on or gone.
    """
    _runs.cache_clear()

    def is_open(job: Job) -> bool:
        return job.config.schedule.fork_from is not None and "schedule.fork_iteration" not in job.given

    def trunk(config: Config) -> str:
        return config.digest(without=(*_NOT_TRUNK, "seed"))

    if not any(map(is_open, jobs)):
        return list(jobs)
    stored: dict[str, set[int]] = {}
    for config in (folder.config() for folder in find_runs(root, depth=1)):
        if config.schedule.fork_from is not None:
            stored.setdefault(trunk(config), set()).add(config.schedule.fork_iteration or 0)
    forks: dict[str, int] = {}
    for config in (job.config for job in jobs if is_open(job)):
        known = sorted(stored.get(key := trunk(config), ()))
        if len(known) > 1:
            raise ConfigError(f"output_dir={root} holds forks at {known}. Set schedule.fork_iteration.")
        latest = known[0] if known else -(-_source(config, None)[1].step // config.trainer.train_steps)
        forks[key] = max(latest, forks.get(key, 0))
    log.warning("Forking at iteration %s.", ", ".join(map(str, sorted(set(forks.values())))))
    return [
        replace(job, config=job.config.updated("schedule", fork_iteration=forks[trunk(job.config)]))
        if is_open(job)
        else job
        for job in jobs
    ]


def needs_trunk(job: Placed) -> bool:
    return job.config.schedule.fork_from is not None and not job.folder.status().saved


def check_trunk(job: Placed) -> None:
    _source(job.config, job.config.schedule.fork_iteration)


def prepare(job: Placed, *, patience: float = 0) -> None:
    """Make the job's folder ready to be trained from. Waits `patience` seconds for another process."""
    with job.folder.lock(until=time.monotonic() + patience):
        job.register()
        if needs_trunk(job):
            _copy_trunk(job)


def _copy_trunk(job: Placed) -> None:
    """Give `job` the source's active agent, its results and its replay. The source may still be training."""
    folder, manifest = _source(job.config, job.config.schedule.fork_iteration)
    source, store = Store(folder.path), Store(job.folder.path)
    try:
        for chunk in manifest.replay or ():
            store.adopt(source, chunk.file)
        active = store.put(f"active-{manifest.step}", ".pt", source.read(manifest.active))
    except CheckpointError:
        if source.manifest() == manifest:
            raise
        _copy_trunk(job)  # It has saved again meanwhile.
        return
    store.commit(manifest.model_copy(update={"active": active, "passive": None, "own_replay": []}))
    job.folder.set_status(saved=True, step=manifest.step)


def _source(config: Config, fork_iteration: int | None) -> tuple[RunFolder, Manifest]:
    typed = config.schedule.fork_from or ""
    runs = _runs(typed)
    if not runs:
        raise ConfigError(f"schedule.fork_from={typed} holds no run. Name a run's or a sweep's folder.")
    matching = runs.get(config.digest(without=_NOT_TRUNK))
    if not matching:
        nearest = min((config.differences(same[0][1], without=_NOT_TRUNK) for same in runs.values()), key=len)
        raise ConfigError(
            f"schedule.fork_from={typed} trained its active agent with other settings: {', '.join(nearest)}. "
            "Repeat the stored ones."
        )
    usable, faults = [], []
    for folder, stored in matching:
        try:
            usable.append((folder, _usable(folder, stored, config, fork_iteration)))
        except ConfigError as fault:
            faults.append(fault)
    if not usable:
        raise faults[0]
    return max(usable, key=lambda item: item[1].step)


def _usable(folder: RunFolder, stored: Config, config: Config, fork_iteration: int | None) -> Manifest:
    manifest, length = Store(folder.path).manifest(), stored.trainer.train_steps
    if manifest is None:
        fault = "has no checkpoint yet. Let it run first"
    elif manifest.replay is None:
        fault = "has dropped its replay (checkpoint.keep_replay=false). Remove schedule.fork_from"
    elif stored.schedule.forks and manifest.step > (stored.schedule.fork_iteration or 0) * length:
        fault = "is past a fork of its own. Name a run that has not forked"
    elif stored.passive.play_share and not stored.schedule.forks:
        fault = (
            "has a passive agent that plays (passive.play_share). Name a run whose active one is on its own"
        )
    elif fork_iteration is not None and manifest.step > fork_iteration * length:
        fault = (
            f"is at step {manifest.step:,}, past schedule.fork_iteration={fork_iteration}. "
            f"Fork at iteration {-(-manifest.step // length)} or later"
        )
    elif min(config.window, manifest.step) > stored.window:
        fault = (
            f"keeps {stored.window:,} transitions, fewer than passive.replay_capacity={config.window}. "
            "Lower that, or remove schedule.fork_from"
        )
    else:
        return manifest
    raise ConfigError(f"schedule.fork_from={folder.path} {fault}.")


@cache
def _runs(typed: str) -> dict[str, list[tuple[RunFolder, Config]]]:
    runs: dict[str, list[tuple[RunFolder, Config]]] = {}
    for folder in find_runs(Path(typed).expanduser()):
        stored = folder.config()
        runs.setdefault(stored.digest(without=_NOT_TRUNK), []).append((folder, stored))
    return runs
