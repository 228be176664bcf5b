"""Where a Minari dataset lies, and what it holds. Nothing here imports Minari or torch."""

import hashlib
import json
import os
from contextlib import suppress
from functools import cache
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
    files = (path for path in sorted(data_folder(source).resolve().rglob("[!.]*")) if path.is_file())
    return _hashed(*((path, path.stat().st_ctime_ns, path.stat().st_size) for path in files))


@cache
def _hashed(*files: tuple[Path, int, int]) -> str:
    digest = hashlib.sha256()
    for path, *_ in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:12]


def check_dataset(source: str, *, digest: str | None, game: str | None) -> None:
    """Refuse one that has changed, or that says it is from another game: games' spaces are often equal."""
    if fingerprint(source) != digest:
        raise ConfigError(
            f"passive.dataset={source} has changed since this job was set up. Restore it, or repeat the "
            "command that trains, to use the new one in a new job."
        )
    origin = None
    with suppress(ValueError):  # Reading the dataset reports that.
        described = json.loads((data_folder(source) / "metadata.json").read_bytes())
        origin = described.get("tandemrl", {}).get("env", {}).get("game")
        origin = origin or json.loads(described.get("env_spec", "{}")).get("id")
    if game and origin and game.replace("_", "") not in origin.lower().replace("_", ""):
        raise ConfigError(
            f"passive.dataset={source} is from {origin}, but env.game={game}. Choose that game."
        )
