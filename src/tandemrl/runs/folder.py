"""One job's folder. Nothing in it depends on where it lies."""

import fcntl
import json
import os
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

import yaml
from pydantic import BaseModel, ConfigDict

from tandemrl.config.schema import Config
from tandemrl.errors import BusyError, CheckpointError, ConfigError
from tandemrl.runs import FORMAT, migrations
from tandemrl.utils.files import write_atomically
from tandemrl.utils.held import AnyPath, HeldFolder, HeldPath, LostFolderError

State = Literal["pending", "queued", "running", "stopped", "finished", "failed", "diverged"]


class Status(BaseModel):
    """`saved` says that a checkpoint has been written, so that its loss is noticed.

    `finished_step` is where the job last finished, which a failed extension does not undo.
    `exploded` and `diverged` give the step at which that happened, by role.
    """

    model_config = ConfigDict(ser_json_inf_nan="constants")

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

    @property
    def remarks(self) -> str:
        """What went wrong, if anything did."""
        exploded = [f"The {role} learner exploded at step {step:,}." for role, step in self.exploded.items()]
        return " ".join([*exploded, self.note]).strip()


class RunFolder:
    """While it is locked, all reads and writes go to the folder that was locked, wherever that is moved."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._held: HeldFolder | None = None
        self._parsed: tuple[bytes, Config] | None = None

    @property
    def path(self) -> Path:
        """Where it was last seen."""
        return self._held.path if self._held else self._path

    @property
    def files(self) -> AnyPath:
        return HeldPath(self._held) if self._held else self._path

    def holds_run(self) -> bool:
        """Raises if it holds files that a run would overwrite, but not a run that can be continued."""
        if (self.files / "run.json").exists() and (self.files / "config.yaml").exists():
            return True
        for name in ("results.csv", "config.yaml", "checkpoint", "tensorboard"):
            if (self.files / name).exists():
                raise ConfigError(
                    f"output_dir={self.path} holds {name}, but not both run.json and config.yaml, so it "
                    "cannot be continued and will not be overwritten. Choose another output_dir."
                )
        return False

    def check_present(self) -> None:
        """Raise if the run that is being trained here is gone."""
        if not (self.files / "config.yaml").exists() or not (self.files / "run.json").exists():
            raise LostFolderError(self.path)

    def config(self) -> Config:
        """Parsed again only if the file has changed."""
        path = self.files / "config.yaml"
        try:
            if not self._parsed or self._parsed[0] != path.read_bytes():
                self._parsed = path.read_bytes(), read_config(path)
            return self._parsed[1]
        except (yaml.YAMLError, ConfigError) as error:
            raise CheckpointError(
                f"{path} is damaged: {error} Restore it, or move the folder away."
            ) from None

    def write_config(self, config: Config) -> None:
        """This brings a folder of an older format up to date."""
        record = self.provenance() if (self.files / "run.json").exists() else {}
        self.write_provenance(record)
        plain = config.plain() | {"output_dir": str(self.path)}
        text = yaml.dump(plain, Dumper=yaml.SafeDumper, sort_keys=False, allow_unicode=True, encoding="utf-8")
        self._update("config.yaml", text)

    def provenance(self) -> dict[str, Any]:
        return read_provenance(self.files / "run.json")

    def write_provenance(self, record: dict[str, Any]) -> None:
        self._update("run.json", json.dumps({"format": FORMAT} | record, indent=2).encode())

    def _update(self, name: str, data: bytes) -> None:
        path = self.files / name
        if not path.exists() or path.read_bytes() != data:
            write_atomically(path, data)

    def status(self) -> Status:
        """As last written. The checkpoint is the authority, so a lost status only means a second look."""
        try:
            return Status(**migrations.status(json.loads((self.files / "status.json").read_bytes())))
        except (FileNotFoundError, ValueError, TypeError, AttributeError):
            return Status()

    def set_status(self, **changes: Any) -> None:
        text = self.status().model_copy(update=changes).model_dump_json(indent=2)
        write_atomically(self.files / "status.json", text.encode(), durable=False)

    def fail(self, note: str, *, details: str = "", **changes: Any) -> None:
        with suppress(OSError, LostFolderError):  # The failure may be a full disk, or the folder's loss.
            self.check_present()
            self.set_status(**{"state": "failed", "note": note} | changes)
            write_atomically(self.files / "error.log", (details or f"{note}\n").encode(), durable=False)

    @contextmanager
    def lock(self, *, until: float = 0, in_sweep: bool = False) -> Iterator[None]:
        """The right to write, which ends with the process. Waits until that `time.monotonic` for it.

        A sweep's workers never make a folder, and leave it to their command to mention a move.
        """
        if not in_sweep:
            self.path.mkdir(parents=True, exist_ok=True)
        until = max(until, time.monotonic() + 0.05)  # `in_use` holds it for a moment.
        with closing(HeldFolder(self.path, ".lock", os.O_WRONLY | os.O_CREAT, quiet=in_sweep)) as held:
            while not try_lock(held.marker, fcntl.LOCK_EX):
                if time.monotonic() > until:
                    raise BusyError(
                        f"{self.path} is in use by another process. Wait for it, or use another output_dir."
                    )
                time.sleep(0.02)
            self._held = held
            try:
                yield
            finally:
                self._path, self._held = held.path, None

    def in_use(self) -> bool:
        with suppress(FileNotFoundError), (self.path / ".lock").open("rb") as file:
            return not try_lock(file.fileno(), fcntl.LOCK_SH)
        return False


def read_config(path: AnyPath) -> Config:
    """A run's `config.yaml`, in today's format. A copy may have another name, and no `run.json` beside it."""
    beside = path.parent / "run.json"
    record = read_provenance(beside) if beside.exists() else None
    return Config.parse(migrations.settings(yaml.load(path.read_bytes(), yaml.CSafeLoader), record))


def read_provenance(path: AnyPath) -> dict[str, Any]:
    try:
        record = json.loads(path.read_bytes())
        migrations.check_format(record["format"], str(path))
    except (ValueError, KeyError, TypeError):
        raise CheckpointError(f"{path} is damaged. Restore it, or move the folder away.") from None
    return migrations.provenance(record)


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
