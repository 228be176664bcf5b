"""Which folder each job belongs in, and whether what is there can be continued."""

import logging
import os
import re
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from tandemrl.config.schema import Config
from tandemrl.config.study import Job
from tandemrl.errors import CheckpointError, ConfigError
from tandemrl.runs.folder import RunFolder, find_runs
from tandemrl.runs.store import Store
from tandemrl.utils.progress import counted

log = logging.getLogger(__name__)

_NAME_LENGTH = 160


@dataclass
class Placed:
    config: Config
    folder: RunFolder

    @property
    def finished(self) -> bool:
        status = self.folder.status()
        done = status.state == "finished" or status.finished_step == status.step
        whole = (self.folder.path / "results.csv").exists()  # Or else it is made again from the checkpoint.
        return done and whole and status.step == self.config.trainer.total_steps

    def check(self) -> None:
        """Refuse to write over another run, or to continue one that cannot be continued."""
        if not self.folder.holds_run():
            return
        path, trainer = self.folder.path, self.config.trainer
        stored = self.folder.config()
        if differences := self.config.differences(stored):
            raise ConfigError(
                f"output_dir={path} holds a run with other settings: {', '.join(differences)}. "
                "Repeat the stored ones to continue it, or choose another output_dir."
            )
        if len({each.settings().get("env.module_hash") for each in (self.config, stored)} - {None}) > 1:
            raise ConfigError(
                f"The module of env.id={self.config.env.id} has been edited since it trained {path}. "
                "Restore it, or choose another output_dir."
            )
        self._check_length(self.folder.status().step if self.folder.status().state == "finished" else 0)
        with suppress(CheckpointError):  # A damaged checkpoint fails its own job, when that starts.
            manifest = Store(path).manifest()
            self._check_length(manifest.step if manifest else 0)
            if manifest and manifest.replay is None and manifest.step < trainer.total_steps:
                raise ConfigError(
                    f"trainer.iterations={trainer.iterations} would extend {path}, whose replay was dropped "
                    "(checkpoint.keep_replay=false). Run it from the start in another output_dir."
                )

    def _check_length(self, step: int) -> None:
        trainer = self.config.trainer
        if step > trainer.total_steps:
            raise ConfigError(
                f"trainer.iterations={trainer.iterations} ends before step {step:,}, which "
                f"{self.folder.path} has reached. Set it to at least {-(-step // trainer.train_steps)}, "
                "or choose another output_dir."
            )

    def keep_plan(self) -> None:
        """Where the command leaves the device or the threads open, take those that the run has used."""
        plan = self.folder.provenance().get("plan") if self.folder.holds_run() else None
        trainer = self.config.trainer
        if plan and trainer.threads is None and plan["threads"] != 1:
            self.config = self.config.updated("trainer", threads=plan["threads"])
        if plan and trainer.device == "auto" and plan["device"] == "cpu":
            self.config = self.config.updated("trainer", device="cpu")

    def register(self) -> None:
        """Make the folder describe this job. The caller holds its lock."""
        self.check()
        if self.finished:
            if self.folder.status().state != "finished":
                self.folder.write_config(self.config)
                self.folder.set_status(state="finished", total_steps=self.config.trainer.total_steps, note="")
            if not self.config.checkpoint.keep_replay:
                with suppress(CheckpointError):
                    Store(self.folder.path).drop_replay()
            return
        self.folder.write_config(self.config)
        state = "stopped" if self.folder.status().saved else "pending"
        self.folder.set_status(state=state, total_steps=self.config.trainer.total_steps, note="")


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
        each.keep_plan()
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
