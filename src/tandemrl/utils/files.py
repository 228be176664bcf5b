"""File writes that a crash or a full disk cannot leave half done."""

import os
from typing import Any

from tandemrl.utils.held import AnyPath, HeldPath


def write_atomically(path: AnyPath, data: bytes, *, durable: bool = True) -> None:
    """Replace `path` with `data` or leave it as it was. `durable` data also survives a power cut."""
    partial: Any = path.parent / f".{path.name}.partial"
    try:
        with partial.open("wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def sync_folder(folder: AnyPath) -> None:
    """Make the names in `folder` survive a power cut."""
    descriptor = folder.os_open(os.O_RDONLY) if isinstance(folder, HeldPath) else os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
