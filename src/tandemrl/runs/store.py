"""The files of one job's checkpoint. Replacing the manifest is the only step that changes what it holds."""

import json
import zlib
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field

from tandemrl.errors import CheckpointError
from tandemrl.runs import FORMAT
from tandemrl.runs.migrations import check_format
from tandemrl.utils.files import sync_folder, write_atomically

_MANIFEST = "manifest.json"


class File(BaseModel):
    name: Annotated[str, Field(pattern=r"^\w[\w.-]*$")]
    crc32: int


class Chunk(BaseModel):
    """Transitions `start` to `stop - 1` of a replay."""

    start: int
    stop: int
    file: File


class Manifest(BaseModel):
    """`rows` counts the active agent's results. `passive` is None before a fork, `replay` once dropped."""

    format: int = FORMAT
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
    def __init__(self, run: Path) -> None:
        self.folder = run / "checkpoint"
        self._written: set[str] = set()

    def manifest(self) -> Manifest | None:
        path = self.folder / _MANIFEST
        if not path.exists():
            return None
        try:
            values = json.loads(path.read_bytes())
            check_format(values["format"], path)
            intact = values.pop("crc32") == _checksum(values)
            manifest = Manifest.model_validate(values)
        except (ValueError, KeyError, TypeError):
            raise damaged(path, "cannot be read") from None
        if not intact:
            raise damaged(path, "does not match its checksum")
        return manifest

    def read(self, file: File) -> bytes:
        path = self.folder / file.name
        if not path.exists():
            raise damaged(path, "is missing")
        if zlib.crc32(data := path.read_bytes()) != file.crc32:
            raise damaged(path, "does not match its checksum")
        return data

    def put(self, stem: str, suffix: str, data: bytes) -> File:
        crc32 = zlib.crc32(data)
        file = File(name=f"{stem}-{crc32:08x}{suffix}", crc32=crc32)
        self.folder.mkdir(exist_ok=True)
        write_atomically(self.folder / file.name, data)
        self._written.add(file.name)
        return file

    def adopt(self, source: "Store", file: File) -> None:
        """Hold `source`'s file too: as a hard link, which takes no space, or else as a copy."""
        if source.folder == self.folder or file.name in self._written:
            return
        self.folder.mkdir(exist_ok=True)
        link = self.folder / ".link"
        link.unlink(missing_ok=True)
        try:
            link.hardlink_to(source.folder / file.name)
            link.replace(self.folder / file.name)
        except OSError:
            write_atomically(self.folder / file.name, source.read(file))
        self._written.add(file.name)

    def commit(self, manifest: Manifest) -> None:
        sync_folder(self.folder)
        values = manifest.model_dump()
        write_atomically(self.folder / _MANIFEST, json.dumps(values | {"crc32": _checksum(values)}).encode())
        sync_folder(self.folder)
        self.tidy(manifest)

    def tidy(self, manifest: Manifest | None) -> None:
        """Delete the files that `manifest` does not name."""
        keep = {_MANIFEST, *(file.name for file in (manifest.files if manifest else ()))}
        self._written &= keep
        for pattern in ("*-????????.pt", "*-????????.pt.zst", ".*.partial", ".link"):
            for path in self.folder.glob(pattern):
                if path.name not in keep:
                    path.unlink()

    def drop_replay(self) -> None:
        if (manifest := self.manifest()) and manifest.replay is not None:
            self.commit(manifest.model_copy(update={"replay": None, "own_replay": []}))


def _checksum(values: dict[str, object]) -> int:
    return zlib.crc32(json.dumps(values, sort_keys=True).encode())


def damaged(path: Path, fault: str) -> CheckpointError:
    return CheckpointError(
        f"The checkpoint is damaged: {path} {fault}. Nothing has been changed, and results.csv still "
        "stands. Restore the file from a copy, or move the run's folder away to start it again."
    )
