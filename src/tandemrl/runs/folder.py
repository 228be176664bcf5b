"""One job's folder. Nothing in it depends on where it lies."""

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel

from tandemrl.config.schema import Config
from tandemrl.errors import BusyError, CheckpointError, ConfigError
from tandemrl.runs import FORMAT, migrations
from tandemrl.utils.files import write_atomically

State = Literal["pending", "queued", "running", "stopped", "finished", "failed", "diverged"]


class Status(BaseModel):
    """`saved` says that a checkpoint has been written, so that its loss is noticed.

    `finished_step` is where the job last finished, which a failed extension does not undo.
    `exploded` and `diverged` give the step at which that happened, by role.
    """

    state: State = "pending"
    step: int = 0
    total_steps: int = 0
    returns: dict[str, float] = {}
    saved: bool = False
    finished_step: int | None = None
    exploded: dict[str, int] = {}
    diverged: dict[str, int] = {}
    note: str = ""

    @property
    def complete(self) -> bool:
        """Whether the job ran to its end, as it does when only its passive learner diverges."""
        return self.state == "finished" or (self.state == "diverged" and self.finished_step == self.step)

    @property
    def failed(self) -> bool:
        return self.state in ("failed", "diverged") and not self.complete


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def holds_run(self) -> bool:
        """Raises if it holds files that a run would overwrite, but not a run that can be continued."""
        if (self.path / "run.json").exists() and (self.path / "config.yaml").exists():
            return True
        for name in ("results.csv", "config.yaml", "checkpoint", "tensorboard"):
            if (self.path / name).exists():
                raise ConfigError(
                    f"output_dir={self.path} holds {name}, but not both run.json and config.yaml, so it "
                    "cannot be continued and will not be overwritten. Choose another output_dir."
                )
        return False

    def config(self) -> Config:
        path = self.path / "config.yaml"
        try:
            return read_config(path)
        except (yaml.YAMLError, ConfigError) as error:
            raise CheckpointError(
                f"{path} is damaged: {error} Restore it, or move the folder away."
            ) from None

    settings = config

    def write_config(self, config: Config) -> None:
        plain = config.plain() | {"output_dir": str(self.path)}
        text = yaml.dump(plain, Dumper=yaml.SafeDumper, sort_keys=False, allow_unicode=True, encoding="utf-8")
        path = self.path / "config.yaml"
        if not (self.path / "run.json").exists():
            self.write_provenance({})
        if not path.exists() or path.read_bytes() != text:
            write_atomically(path, text)

    def provenance(self) -> dict[str, Any]:
        path = self.path / "run.json"
        try:
            record = json.loads(path.read_bytes())
            migrations.check_format(record["format"], path)
        except (ValueError, KeyError, TypeError):
            raise CheckpointError(f"{path} is damaged. Restore it, or move the folder away.") from None
        return migrations.provenance(record)

    def write_provenance(self, record: dict[str, Any]) -> None:
        write_atomically(self.path / "run.json", json.dumps({"format": FORMAT} | record, indent=2).encode())

    def status(self) -> Status:
        """As last written. The checkpoint is the authority, so a lost status only means a second look."""
        try:
            return Status(**migrations.status(json.loads((self.path / "status.json").read_bytes())))
        except (FileNotFoundError, ValueError, TypeError, AttributeError):
            return Status()

    def set_status(self, **changes: Any) -> None:
        text = self.status().model_copy(update=changes).model_dump_json(indent=2)
        write_atomically(self.path / "status.json", text.encode(), durable=False)

    def fail(self, note: str, *, state: State = "failed", details: str = "") -> None:
        with suppress(OSError):  # The failure may be a full disk.
            self.set_status(state=state, note=note)
            (self.path / "error.log").write_text(details or f"{note}\n", "utf-8")

    @contextmanager
    def lock(self, *, until: float = 0) -> Iterator[None]:
        """The right to write, which ends with the process. Waits until that `time.monotonic` for it."""
        self.path.mkdir(parents=True, exist_ok=True)
        until = max(until, time.monotonic() + 0.05)  # `in_use` holds it for a moment.
        with (self.path / ".lock").open("ab") as file:
            while not try_lock(file.fileno(), fcntl.LOCK_EX):
                if time.monotonic() > until:
                    raise BusyError(
                        f"{self.path} is in use by another process. Wait for it, or use another output_dir."
                    )
                time.sleep(0.02)
            yield

    def in_use(self) -> bool:
        with suppress(FileNotFoundError), (self.path / ".lock").open("rb") as file:
            return not try_lock(file.fileno(), fcntl.LOCK_SH)
        return False


def read_config(path: Path) -> Config:
    """A run's `config.yaml`, in today's format. A copy may have another name, and no `run.json` beside it."""
    record = RunFolder(path.parent).provenance() if path.with_name("run.json").exists() else None
    return Config.parse(migrations.settings(yaml.load(path.read_bytes(), yaml.CSafeLoader), record))


def try_lock(descriptor: int, kind: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
        return True
    return False


def find_runs(root: Path, *, depth: int = 8) -> list[RunFolder]:
    """The run that `root` is, or else those at most `depth` folders below it."""
    if (root / "run.json").exists() and (root / "config.yaml").exists():
        return [RunFolder(root)]
    if not depth or not root.is_dir() or not os.access(root, os.R_OK | os.X_OK):
        return []
    children = [path for path in sorted(root.iterdir()) if path.is_dir() and not path.name.startswith(".")]
    return [
        run for child in children if os.access(child, os.X_OK) for run in find_runs(child, depth=depth - 1)
    ]
