"""The files of one job's checkpoint. Replacing the manifest is the only step that changes what it holds."""

import json
import re
import zlib
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field

from tandemrl.config import code
from tandemrl.config.schema import Config
from tandemrl.errors import CheckpointError, ConfigError
from tandemrl.runs import FORMAT, migrations
from tandemrl.runs.folder import RunFolder, read_provenance
from tandemrl.utils.files import sync_folder, write_atomically
from tandemrl.utils.held import AnyPath

_MANIFEST = "manifest.json"
_OURS = re.compile(r".*-[0-9a-f]{8}\.pt(\.zst)?|\..*\.partial|\.link")


class File(BaseModel):
    name: Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
    crc32: int


class Chunk(BaseModel):
    """Transitions `start` to `stop - 1` of a replay."""

    start: int
    stop: int
    file: File


class Manifest(BaseModel):
    """`rows` counts the active agent's results. `passive` is None before a fork, `replay` once dropped.

    `format` is that of the agents' files. `job` holds the settings of the job that they belong to.
    """

    format: int = FORMAT
    job: dict[str, Any] | None = None
    step: int
    rows: int
    active: File
    passive: File | None
    replay: list[Chunk] | None
    own_replay: list[Chunk] = []

    @property
    def files(self) -> list[File]:
        chunks = [chunk.file for chunk in (*(self.replay or ()), *self.own_replay)]
        return [self.active, *([self.passive] if self.passive else []), *chunks]


class Store:
    """A store that knows its `job` reads no other job's checkpoint, and signs those that it writes."""

    def __init__(self, run: AnyPath, job: Config | None = None) -> None:
        self._files, self._job = run / "checkpoint", job
        self._written: set[str] = set()

    @classmethod
    def of(cls, folder: RunFolder) -> "Store":
        return cls(folder.files, folder.config())

    @property
    def folder(self) -> Path:
        return Path(str(self._files))

    def manifest(self) -> Manifest | None:
        path = self._files / _MANIFEST
        if not path.exists():
            return None
        try:
            values = json.loads(path.read_bytes())
            migrations.check_format(values["format"], str(path))
            intact = values.pop("crc32") == _checksum(values)
            manifest = Manifest.model_validate(values)
        except (ValueError, KeyError, TypeError):
            raise damaged(path, "cannot be read") from None
        if not intact:
            raise damaged(path, "does not match its checksum")
        if self._job and (other := self._other_job(manifest, self._job)):
            raise CheckpointError(
                f"{self.folder} belongs to another job than the config.yaml beside it: {other}. Nothing has "
                "been changed. Restore the run's own files, or move its folder away to start it again."
            )
        return manifest

    def _other_job(self, manifest: Manifest, job: Config) -> str:
        if manifest.job is None:
            record = read_provenance(self._files.parent / "run.json")
            return "" if migrations.may_lack_job(record) else "it is older than this run"
        try:
            saved = Config.parse(manifest.job)
        except ConfigError as error:
            return str(error).rstrip(".")
        if job.digest() != saved.digest():
            return ", ".join(job.differences(saved))
        return "the module of its environment differs" if module_edited(job, saved) else ""

    def verify(self, manifest: Manifest) -> None:
        """Raise if a file is missing, or an agent's is damaged. Loading checks the replay's."""
        for file in manifest.files:
            if file in (manifest.active, manifest.passive) or not self.has(file):
                self.read(file)

    def has(self, file: File) -> bool:
        return (self._files / file.name).exists()

    def read(self, file: File) -> bytes:
        path = self._files / file.name
        try:
            data = path.read_bytes()
        except FileNotFoundError:
            raise damaged(path, "is missing") from None
        if zlib.crc32(data) != file.crc32:
            raise damaged(path, "does not match its checksum")
        return data

    def put(self, stem: str, suffix: str, data: bytes) -> File:
        crc32 = zlib.crc32(data)
        file = File(name=f"{stem}-{crc32:08x}{suffix}", crc32=crc32)
        self._files.mkdir(parents=False, exist_ok=True)
        write_atomically(self._files / file.name, data)
        self._written.add(file.name)
        return file

    def adopt(self, source: "Store", file: File) -> None:
        """Hold `source`'s file too: as a hard link, which takes no space, or else as a copy."""
        if source is self or (file.name in self._written and self.has(file)):
            return
        self._files.mkdir(parents=False, exist_ok=True)
        link: Any = self._files / ".link"
        link.unlink(missing_ok=True)
        try:
            link.hardlink_to(source._files / file.name)
            link.replace(self._files / file.name)
        except OSError:
            write_atomically(self._files / file.name, source.read(file))
        self._written.add(file.name)

    def commit(self, manifest: Manifest) -> None:
        sync_folder(self._files)
        values = manifest.model_dump()
        if self._job:  # As it will be read, with text for keys.
            values["job"] = json.loads(json.dumps(self._job.plain() | {"output_dir": None}))
        write_atomically(self._files / _MANIFEST, json.dumps(values | {"crc32": _checksum(values)}).encode())
        sync_folder(self._files)
        self.tidy(manifest)

    def tidy(self, manifest: Manifest | None) -> None:
        """Delete the files that `manifest` does not name."""
        keep = {_MANIFEST, *(file.name for file in (manifest.files if manifest else ()))}
        self._written &= keep
        for path in self._files.glob("*"):
            if path.name not in keep and _OURS.fullmatch(path.name):
                path.unlink()

    def drop_replay(self) -> None:
        if (manifest := self.manifest()) and manifest.replay is not None:
            self.commit(manifest.model_copy(update={"replay": None, "own_replay": []}))


def module_edited(config: Config, stored: Config) -> bool:
    """Whether the module of `env.id=module:Name-v0` differs. Its hash is no part of a job's identity."""
    return code.module_edited(config.env.module_hash, stored.env.module_hash)


def _checksum(values: dict[str, object]) -> int:
    return zlib.crc32(json.dumps(values, sort_keys=True).encode())


def damaged(path: AnyPath, fault: str) -> CheckpointError:
    return CheckpointError(
        f"The checkpoint is damaged: {path} {fault}. Nothing has been changed, and results.csv still "
        "stands. Restore the file from a copy, or move the run's folder away to start it again."
    )
