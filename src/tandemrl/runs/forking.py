"""`schedule.fork_from`: taking the trunk from another run's checkpoint."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from tandemrl.config.schema import NOT_IDENTITY, Config
from tandemrl.errors import CheckpointError, ConfigError
from tandemrl.runs import provenance
from tandemrl.runs.folder import RunFolder, find_runs
from tandemrl.runs.placement import Placed
from tandemrl.runs.store import File, Manifest, Store, module_edited

if TYPE_CHECKING:
    from tandemrl.config.study import Job

log = logging.getLogger(__name__)

_NOT_TRUNK = (*NOT_IDENTITY, "env.module_hash", "passive", "schedule")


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


def check_trunks(jobs: Sequence[Placed]) -> None:
    """Raise unless each job's source suits it, and is whole. The source may still be training."""
    whole: set[tuple[Path, str]] = set()

    def read(source: Store, files: Sequence[File]) -> None:
        for file in files:
            if (source.folder, file.name) not in whole:
                source.read(file)
                whole.add((source.folder, file.name))

    for job in filter(needs_trunk, jobs):
        _use_source(job, lambda _, source, manifest: read(source, manifest.files))


def take_trunk(job: Placed) -> None:
    """Give `job`, whose folder is locked, the source's active agent, its results and its replay."""

    def copy(folder: RunFolder, source: Store, manifest: Manifest) -> None:
        job.register()
        store = job.store()
        for chunk in manifest.replay or ():
            store.adopt(source, chunk.file)
        active = store.put(f"active-{manifest.step}", ".pt", source.read(manifest.active))
        job.folder.write_provenance(
            job.folder.provenance() | {"earlier": provenance.starts(folder.provenance())}
        )
        store.commit(manifest.model_copy(update={"active": active}))
        job.folder.set_status(saved=True, step=manifest.step)

    _use_source(job, copy)


def _use_source(job: Placed, use: Callable[[RunFolder, Store, Manifest], None]) -> None:
    """Call `use` with the trunk's part of the source's checkpoint; again if the source saves meanwhile."""
    while True:
        folder, manifest = _source(job.config, job.config.schedule.fork_iteration)
        source = Store.of(folder)
        try:
            return use(folder, source, manifest.model_copy(update={"passive": None, "own_replay": []}))
        except CheckpointError:
            if source.manifest() == manifest:
                raise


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
    manifest, length = Store(folder.path, stored).manifest(), stored.trainer.train_steps
    if manifest is None:
        fault = "has no checkpoint yet. Let it run first"
    elif module_edited(config, stored):
        fault = "trained before a module of its environment was edited. Restore the module"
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
