"""The checkpoint of the run that a command names."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TypeVar

from tandemrl.config import code
from tandemrl.config.schema import Config
from tandemrl.errors import CheckpointError, ConfigError
from tandemrl.runs.folder import find_runs
from tandemrl.runs.store import Manifest, Store

Result = TypeVar("Result")


class Stored(NamedTuple):
    config: Config
    store: Store
    manifest: Manifest


def read_stored(root: Path, read: Callable[[Stored], Result]) -> Result:
    """`read` starts again if the run is still training, and has replaced its checkpoint meanwhile."""
    folders = find_runs(root)
    if len(folders) != 1:
        if folders:
            raise ConfigError(
                f"{root} holds {len(folders)} runs. Name one of them, such as {folders[0].path}."
            )
        raise ConfigError(f"{root} holds no run. Name a run's folder.")
    config, store = folders[0].config(), Store.of(folders[0])
    while True:
        if (manifest := store.manifest()) is None:
            raise ConfigError(f"{root} has no checkpoint yet. Let it run first.")
        try:
            return read(Stored(config, store, manifest))
        except CheckpointError:
            if store.manifest() == manifest:
                raise


def allow_code(config: Config, folder: str | None, *, sections: tuple[str, ...]) -> None:
    """A run's files never cause an import by themselves: the user names the folder of its code."""
    named = [
        section[code.TARGET] for key, section in code.targeted(config.plain()) if key.startswith(sections)
    ]
    if ":" in (config.env.id or ""):
        named.append(config.env.id)
    if scripts := [each for each in named if each.startswith("__main__.")]:
        raise ConfigError(
            f"This run needs {scripts[0]}, which only the script that trained it has. Run that again: "
            "Trainer.fit loads the finished pair from its output_dir."
        )
    if (foreign := [each for each in named if not each.startswith("torch.optim.")]) and folder is None:
        raise ConfigError(
            f"This run needs the code of {', '.join(foreign)}. If you trust it, add --config-dir and the "
            "folder that holds it."
        )
    code.search_in(folder)
