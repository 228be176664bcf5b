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
    stored = _older_jobs(root)
    keys = sorted({key for _, former in stored for key in former})
    if not keys:
        return
    apart = (*NOT_IDENTITY, "env.module_hash", *keys)
    alike: dict[str, list[tuple[Config, dict[str, Any]]]] = {}
    for config, former in stored:
        alike.setdefault(config.digest(without=apart), []).append((config, former))
    present = {config.digest() for config in _configs(root)}
    overrides: dict[str, Any] = {}
    count = 0
    for job in jobs:
        if job.config.digest() in present:
            continue
        now = job.config.settings()
        for config, former in alike.get(job.config.digest(without=apart), ()):
            then = config.settings()
            changed = [key for key in keys if now.get(key) != then.get(key)]
            if all(key in former and not _is_given(key, job) for key in changed):
                overrides |= {key: former[key] for key in changed}
                count += 1
                break
    if overrides:
        typed = [f"{key}={spell(value)}" for key, value in overrides.items()]
        raise ConfigError(
            f"output_dir={root} holds {'this run' if len(jobs) == 1 else f'{count:,} of these jobs'} from "
            f"before the defaults of {', '.join(overrides)} changed. To continue with the stored values:\n"
            f"  {command} {shlex.join(typed)}\n"
            "For the new defaults, choose another output_dir."
        )


def _is_given(key: str, job: Job) -> bool:
    """Also in the form that names its option, as in `passive.bcq.separate_imitation`."""
    section, _, name = key.partition(".")
    return (
        key in job.given
        or f"{section}.{getattr(getattr(job.config, section), 'name', '')}.{name}" in job.given
    )


def _older_jobs(root: Path) -> list[tuple[Config, dict[str, Any]]]:
    """The jobs in `root` that began under an older format, each with its former defaults."""
    found = []
    for folder in find_runs(root, depth=1):
        with suppress(CheckpointError):  # Placing the jobs reports it.
            if (record := folder.provenance())["first_format"] < FORMAT:
                config = folder.config()
                found.append((config, migrations.former_defaults(config.settings(), record)))
    return found


def _configs(root: Path) -> list[Config]:
    found = []
    for folder in find_runs(root, depth=1):
        with suppress(CheckpointError):
            found.append(folder.config())
    return found
