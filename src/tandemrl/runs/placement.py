"""Which folder each job belongs in, and whether what is there can be continued."""

import logging
import os
import re
import secrets
import traceback
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, Protocol

from tandemrl.config.schema import Config
from tandemrl.errors import CheckpointError, ConfigError, DivergenceError, TandemError, describe
from tandemrl.runs.folder import RunFolder, find_runs
from tandemrl.runs.store import Manifest, Store, damaged, module_edited
from tandemrl.utils.held import LostFolderError
from tandemrl.utils.progress import counted

log = logging.getLogger(__name__)

_NAME_LENGTH = 160


class Job(Protocol):
    """`label` holds the values that tell it from a sweep's other jobs."""

    @property
    def config(self) -> Config: ...

    @property
    def label(self) -> dict[str, str]: ...


@dataclass(eq=False)
class Placed:
    """A job and its folder. `started` says that this process has begun to train it."""

    config: Config
    folder: RunFolder
    started: bool = False

    @property
    def finished(self) -> bool:
        status = self.folder.status()
        done = status.complete or status.finished_step == status.step
        whole = (self.folder.files / "results.csv").exists()  # Or else it is made again from the checkpoint.
        return done and whole and status.step == self.config.trainer.total_steps

    @property
    def has_work(self) -> bool:
        """Whether the folder holds a checkpoint or results, or should."""
        return self.folder.status().saved or (self.folder.files / "results.csv").exists()

    def store(self) -> Store:
        return Store(self.folder.files, self.config)

    def check(self) -> None:
        """Refuse to write over another run, or to continue one that cannot be continued."""
        if not self.folder.holds_run():
            return
        path, trainer, stored = self.folder.path, self.config.trainer, self.folder.config()
        if differences := self.config.differences(stored):
            raise ConfigError(
                f"output_dir={path} holds a run with other settings: {', '.join(differences)}. "
                "Repeat the stored ones to continue it, or choose another output_dir."
            )
        if module_edited(self.config, stored):
            raise ConfigError(
                f"A module of the environment has been edited since it trained {path}. "
                "Restore it, or choose another output_dir."
            )
        status = self.folder.status()
        self._check_length(status.step if status.complete else 0)
        with suppress(CheckpointError):  # A damaged checkpoint refuses its own job only: see `checkpoint`.
            manifest = self.store().manifest()
            self._check_length(manifest.step if manifest else 0)
            if manifest and manifest.replay is None and manifest.step < trainer.total_steps:
                raise ConfigError(
                    f"trainer.iterations={trainer.iterations} would extend {path}, whose replay was dropped "
                    "(checkpoint.keep_replay=false). Run it from the start in another output_dir."
                )

    def checkpoint(self) -> Manifest | None:
        """What the job continues from. Raises if that is lost, damaged or another job's."""
        store, files = self.store(), self.folder.files
        bare_results = (files / "results.csv").exists() and not (files / "status.json").exists()
        if manifest := store.manifest():
            store.verify(manifest)
        elif self.folder.status().saved or bare_results:
            raise damaged(store.folder / "manifest.json", "is missing")
        return manifest

    def _check_length(self, step: int) -> None:
        trainer = self.config.trainer
        if step > trainer.total_steps:
            raise ConfigError(
                f"trainer.iterations={trainer.iterations} ends before step {step:,}, which "
                f"{self.folder.path} has reached. Set it to at least {-(-step // trainer.train_steps)}, "
                "or choose another output_dir."
            )

    def keep_stored(self) -> None:
        """Where the command leaves the device, the threads, the note or the tags open, take the run's."""
        if not self.folder.holds_run():
            return
        plan, trainer = self.folder.provenance().get("plan"), self.config.trainer
        if plan and trainer.threads is None and plan["threads"] != 1:
            self.config = self.config.updated("trainer", threads=plan["threads"])
        if plan and trainer.device == "auto" and plan["device"] == "cpu":
            self.config = self.config.updated("trainer", device="cpu")
        if labels := _labels(self.folder.config()):
            self.config = Config.parse(self.config.plain() | labels | _labels(self.config))

    def revisit(self) -> None:
        """`conclude` a finished job, if there is anything to do. Otherwise it may even be read-only."""
        relabelled = _labels(self.config) and _labels(self.config) != _labels(self.folder.config())
        if relabelled or not self.folder.status().complete or not self.config.checkpoint.keep_replay:
            with self.folder.lock():
                self.check()
                self.conclude()

    # The methods below write. Their caller holds the folder's lock.

    def register(self) -> None:
        """Make the folder describe this job, which has yet to finish."""
        self.folder.write_config(self.config)
        state = "stopped" if self.folder.status().saved else "pending"
        self.folder.set_status(state=state, total_steps=self.config.trainer.total_steps, note="")

    def mark_complete(self) -> None:
        status, steps = self.folder.status(), self.config.trainer.total_steps
        state, note = "finished", ""
        if "passive" in status.diverged:
            state = "diverged"
            note = (
                f"The passive learner diverged at step {status.diverged['passive']:,}, and has no score from "
                "then on. The active agent went on."
            )
        self.folder.set_status(state=state, note=note, step=steps, finished_step=steps, total_steps=steps)

    def conclude(self) -> None:
        """Leave the folder as it is to stay. A finished job takes a new note, and may drop its replay."""
        status = self.folder.status()
        if not self.finished:
            if self.started and status.state == "running":
                self.folder.set_status(state="stopped")
            return
        if not status.complete:  # An extension was asked for, and has been given up.
            self.folder.write_config(self.config)
            self.mark_complete()
        elif _labels(stored := self.folder.config()) != _labels(self.config):
            self.folder.write_config(Config.parse(stored.plain() | _labels(self.config)))
        if not self.config.checkpoint.keep_replay:
            with suppress(CheckpointError):
                self.store().drop_replay()

    def fail(self, error: Exception) -> bool:
        """Note `error` in the folder, unless that holds earlier work and the job has not started.

        Then the error is a refusal, which changes nothing, and the result is False.
        """
        try:
            self.folder.check_present()
            if not self.started and self.has_work:
                return False
            changes = {}
            if isinstance(error, DivergenceError):
                diverged = self.folder.status().diverged | {error.learner: error.step}
                changes = {"state": "diverged", "step": error.step, "diverged": diverged}
        except LostFolderError:
            return False
        self.folder.fail(describe(error), details=traceback_of(error), **changes)
        return True


def traceback_of(error: Exception) -> str:
    """Empty for an error whose message says all."""
    return "" if isinstance(error, TandemError | OSError) else "".join(traceback.format_exception(error))


def _labels(config: Config) -> dict[str, Any]:
    return {key: value for key, value in config.plain().items() if key in ("note", "tags") and value}


def output_root(typed: str | None) -> Path:
    """The folder that was asked for, or the name of a new one."""
    if typed is None:
        typed = f"outputs/{datetime.now():%Y-%m-%d_%H-%M-%S}_{secrets.token_hex(3)}"
    root = Path(typed).expanduser()
    nearest = next(path for path in (root, *root.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise ConfigError(
            f"output_dir={typed}: {nearest} is not a folder that you can write. Choose another."
        )
    return root


def place(jobs: Sequence[Job], root: Path, *, is_sweep: bool) -> list[Placed]:
    """A sweep's jobs are found by their settings, so their folders may have been renamed."""
    stored = find_runs(root, depth=1)
    is_run = [folder.path for folder in stored] == [root]
    if is_sweep and is_run:
        raise ConfigError(f"output_dir={root} holds a single run. Choose another folder for a sweep.")
    if is_sweep:
        folders = _by_identity(stored)
        placed = [
            Placed(j.config, _folder(root / _name(j), folders.get(j.config.digest(), []))) for j in jobs
        ]
    elif stored and not is_run:
        raise ConfigError(f"output_dir={root} holds a sweep. Add -m to join it, or choose another folder.")
    else:
        placed = [Placed(jobs[0].config, RunFolder(root))]
    for each in counted(placed, "Comparing", total=len(placed), unit="jobs"):
        each.check()
        each.keep_stored()
    return placed


def _by_identity(stored: Sequence[RunFolder]) -> dict[str, list[RunFolder]]:
    folders: dict[str, list[RunFolder]] = {}
    for folder in counted(stored, "Finding", total=len(stored), unit="jobs"):
        try:
            folders.setdefault(folder.config().digest(), []).append(folder)
        except CheckpointError as error:  # If it is one of these jobs, checking that job raises it again.
            log.warning("%s", error)
    return folders


def _folder(usual: Path, found: Sequence[RunFolder]) -> RunFolder:
    if len(found) == 1:
        return found[0]
    if found and usual not in [folder.path for folder in found]:
        raise ConfigError(
            f"{' and '.join(str(folder.path) for folder in found)} hold the same job. Move all but one out "
            f"of output_dir={usual.parent}."
        )
    return RunFolder(usual)


def _name(job: Job) -> str:
    """The swept values, cut to a safe length and alphabet, then part of the job's identity."""
    label = "_".join(f"{key}={value}" for key, value in job.label.items())
    return f"{re.sub(r'[^A-Za-z0-9_.=+-]+', '-', label)[:_NAME_LENGTH]}_{job.config.digest()[:8]}"
