"""Writing to the folder that was opened, whatever happens to its path afterwards."""

import logging
import os
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePath
from typing import IO, Any

import psutil

from tandemrl.errors import TandemError

log = logging.getLogger(__name__)


class LostFolderError(TandemError):
    """A folder that has been deleted under the process that was writing it."""

    def __init__(self, path: Path) -> None:
        super().__init__(
            f"{path} was deleted, emptied or moved to another disk while it was in use. Training has "
            "stopped, and nothing more was written."
        )


class HeldFolder:
    """An open folder, which is this process's for as long as its file `marker` is the one that was opened.

    Args:
        flags: Those of `os.open`, for the marker.
        quiet: Whether a move goes unmentioned.
    """

    def __init__(self, path: Path, marker: str, flags: int = os.O_RDONLY, *, quiet: bool = False) -> None:
        self.path, self._resolved, self._name, self._quiet = path, path.resolve(), marker, quiet
        opened: list[int] = []
        self.close = weakref.finalize(self, lambda: list(map(os.close, opened)))
        try:
            opened.append(os.open(path, os.O_RDONLY | os.O_DIRECTORY))
            opened.append(os.open(marker, flags, 0o666, dir_fd=opened[0]))
        except FileNotFoundError:
            raise LostFolderError(path) from None
        self.descriptor, self.marker = opened

    def follow(self) -> Path:
        """Where the folder lies now. Raises if it is no longer this process's."""
        if not _is_open_as(self._name, self.marker, self.descriptor):
            raise LostFolderError(self.path)
        if not _is_open_as(self.path, self.descriptor):
            markers = [Path(file.path) for file in psutil.Process().open_files() if file.fd == self.marker]
            if not markers:
                raise LostFolderError(self.path)
            now = markers[0].parents[self._name.count("/")]
            if now != self._resolved and not self._quiet:
                log.warning("%s has been moved to %s. Training goes on there.", self.path, now)
            self.path = self._resolved = now
        return self.path


def _is_open_as(path: str | Path, descriptor: int, folder: int | None = None) -> bool:
    with suppress(OSError):
        return os.path.samestat(os.stat(path, dir_fd=folder), os.fstat(descriptor))
    return False


@dataclass(frozen=True)
class HeldPath:
    """A path inside a `HeldFolder`, with those methods of `Path` that runs need."""

    folder: HeldFolder
    relative: PurePath = field(default_factory=PurePath)

    def __str__(self) -> str:
        return str(self.folder.path / self.relative)

    def __truediv__(self, name: str | PurePath) -> "HeldPath":
        return HeldPath(self.folder, self.relative / name)

    @property
    def name(self) -> str:
        return self.relative.name

    @property
    def parent(self) -> "HeldPath":
        return HeldPath(self.folder, self.relative.parent)

    @contextmanager
    def _descriptor(self) -> Iterator[int]:
        """The folder's, for one call to the system."""
        self.folder.follow()
        try:
            yield self.folder.descriptor
        except OSError as error:
            self.folder.follow()
            error.filename = str(self)
            raise

    def os_open(self, flags: int) -> int:
        with self._descriptor() as folder:
            return os.open(self.relative, flags, 0o666, dir_fd=folder)

    def open(self, mode: str) -> IO[Any]:
        return open(self.relative, mode, opener=lambda _, flags: self.os_open(flags))

    def read_bytes(self) -> bytes:
        with self.open("rb") as file:
            return file.read()

    def exists(self) -> bool:
        with self._descriptor() as folder:
            return os.access(self.relative, os.F_OK, dir_fd=folder)

    def mkdir(self, *, parents: bool, exist_ok: bool) -> None:
        if parents and not self.parent.exists():
            self.parent.mkdir(parents=True, exist_ok=True)
        if not (exist_ok and self.exists()):
            with self._descriptor() as folder:
                os.mkdir(self.relative, dir_fd=folder)

    def unlink(self, *, missing_ok: bool = False) -> None:
        if not missing_ok or self.exists():
            with self._descriptor() as folder:
                os.unlink(self.relative, dir_fd=folder)

    def replace(self, target: Any) -> None:
        """`target` is in the same folder."""
        with self._descriptor() as folder:
            os.replace(self.relative, target.relative, src_dir_fd=folder, dst_dir_fd=folder)

    def hardlink_to(self, target: "Path | HeldPath") -> None:
        with self._descriptor() as folder:
            if isinstance(target, HeldPath):
                os.link(
                    target.relative, self.relative, src_dir_fd=target.folder.descriptor, dst_dir_fd=folder
                )
            else:
                os.link(target, self.relative, dst_dir_fd=folder)

    def glob(self, pattern: str) -> list["HeldPath"]:
        return [path for path in self.rglob(pattern) if path.parent == self]

    def rglob(self, pattern: str) -> list["HeldPath"]:
        """Files only."""
        if not self.exists():
            return []
        with self._descriptor() as folder:
            return [
                HeldPath(self.folder, PurePath(parent, name))
                for parent, _, names, _ in os.fwalk(self.relative, follow_symlinks=True, dir_fd=folder)
                for name in names
                if fnmatchcase(name, pattern)
            ]


AnyPath = Path | HeldPath
