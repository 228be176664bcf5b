"""Where a Minari dataset lies, and what it holds. Nothing here imports Minari or torch."""

import hashlib
import os
from pathlib import Path

from tandemrl.errors import ConfigError


def data_folder(source: str) -> Path:
    """`source` is a dataset's folder, the `data` folder in it, or an id among Minari's local datasets."""
    local = Path(os.environ.get("MINARI_DATASETS_PATH", "~/.minari/datasets")).expanduser()
    typed = Path(source).expanduser()
    for folder in (typed / "data", typed, local / source / "data"):
        if (folder / "metadata.json").is_file():
            return folder
    raise ConfigError(
        f"passive.dataset={source} is neither a Minari dataset's folder nor an id in {local}. Check the "
        "path, or fetch it with `minari download`."
    )


def fingerprint(source: str) -> str:
    digest = hashlib.sha256()
    for path in sorted(data_folder(source).rglob("[!.]*")):
        if path.is_file():
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:12]
