"""Noticing that a command means its stored jobs, although defaults have changed since it last ran."""

from __future__ import annotations

import shlex
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tandemrl.config.schema import NOT_IDENTITY, Config, spell
from tandemrl.errors import CheckpointError, ConfigError
from tandemrl.runs import FORMAT, migrations
from tandemrl.runs.folder import find_runs

if TYPE_CHECKING:
    from tandemrl.config.study import Job


def refuse_changed_defaults(jobs: Sequence[Job], root: Path, command: str) -> None:
    """Raise, with the command that continues them, if jobs differ from stored ones by changed defaults only.

    A key that the command sets is no default, so typing a new value asks for new jobs.
    """
    stored = _stored_jobs(root)
    keys = sorted({key for _, former in stored for key in former})
    if not keys:
        return
    apart = (*NOT_IDENTITY, "env.module_hash", *keys)
    alike: dict[str, list[tuple[Config, dict[str, Any]]]] = {}
    for config, former in stored:
        alike.setdefault(config.digest(without=apart), []).append((config, former))
    overrides: dict[str, Any] = {}
    others = []
    for job in jobs:
        needed = _overrides(job, alike.get(job.config.digest(without=apart), []), keys)
        overrides |= needed
        if not needed:
            others.append(job.config)
    if not overrides:
        return
    which = "this run" if len(jobs) == 1 else f"{len(jobs) - len(others):,} of these jobs"
    typed = shlex.join(f"{key}={spell(value)}" for key, value in overrides.items())
    lines = [
        f"output_dir={root} holds {which} from before the defaults of {', '.join(overrides)} changed. "
        "To continue with the stored values:",
        f"  {command} {typed}",
    ]
    if "epsilon.decay_steps" in overrides:
        suites = {each.env.name for each in others if each.env.game}  # These have their own exploration.
        lines += [
            f"Leave env={name} out of that command, and give it one of its own." for name in sorted(suites)
        ]
    raise ConfigError("\n".join([*lines, "For the new defaults, choose another output_dir."]))


def _overrides(job: Job, alike: list[tuple[Config, dict[str, Any]]], keys: list[str]) -> dict[str, Any]:
    """The former defaults that turn `job` into a stored one. None are needed if it is stored as it is."""
    now, found = job.config.settings(), {}
    for config, former in alike:
        then = config.settings()
        changed = [key for key in keys if now.get(key) != then.get(key)]
        if not changed:
            return {}
        if all(key in former and not _is_given(key, job) for key in changed):
            found = {key: former[key] for key in changed}
    return found


def _is_given(key: str, job: Job) -> bool:
    """Also in the form that names its option, as in `passive.bcq.separate_imitation`."""
    section, _, name = key.partition(".")
    return (
        key in job.given
        or f"{section}.{getattr(getattr(job.config, section), 'name', '')}.{name}" in job.given
    )


def _stored_jobs(root: Path) -> list[tuple[Config, dict[str, Any]]]:
    """The jobs in `root`, each with its former defaults, if any began under an older format."""
    records = {}
    for folder in find_runs(root, depth=1):
        with suppress(CheckpointError):  # Placing the jobs reports it.
            records[folder] = folder.provenance()
    if all(record["first_format"] == FORMAT for record in records.values()):
        return []
    found = []
    for folder, record in records.items():
        with suppress(CheckpointError):
            config = folder.config()
            found.append((config, migrations.former_defaults(config.settings(), record)))
    return found
