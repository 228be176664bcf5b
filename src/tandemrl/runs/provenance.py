"""`run.json`: the command, code, versions, execution plan and hardware that a run's results come from."""

import ast
import hashlib
import os
import platform
import sys
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, packages_distributions, version
from pathlib import Path
from typing import Any

import psutil

from tandemrl.config.schema import Config
from tandemrl.runs.folder import RunFolder
from tandemrl.utils.definitions import digest

_LIBRARIES = (
    *("python", "tandemrl", "torch", "numpy", "numba"),
    *("gymnasium", "ale-py", "minatar", "box2d", "hydra-core", "omegaconf"),
)
_PACKAGE = Path(__file__).parents[1]
# How the paths begin of the modules that cannot change a result. Any other module counts, a new one too.
_NOT_TRAINING = (
    *("__init__", "__main__", "cli", "errors", "analysis/", "commands/", "config/", "runs/", "sweep/"),
    *("callbacks/csv_logger", "callbacks/tensorboard_logger", "callbacks/progress"),
    *("acting/video", "datasets/writing", "utils/files", "utils/optional", "utils/progress"),
)
_TRAINING_ALL_THE_SAME = ("config/build.py", "runs/saver.py")
_OF_THE_FOLDER = ("format", "first_format", "earlier")


def record(
    folder: RunFolder,
    config: Config,
    *,
    step: int,
    command: str,
    plan: dict[str, Any],
    route: dict[str, Any],
    device: str,
) -> None:
    """What a run continues with is at the top; what it used before, if that differs, under `earlier`."""
    stored = folder.provenance()
    now: dict[str, Any] = {
        "code": code_hash(),
        "versions": {name: found for name in _libraries(config) if (found := installed_version(name))},
        "plan": plan,
        "route": route,
        "hardware": _hardware() | {"device": device},
    }
    if stored.get("command") == command and all(stored.get(key) == value for key, value in now.items()):
        return
    earlier = starts(stored) if step else []
    folder.write_provenance(
        {"first_format": stored["first_format"], "command": command, "from_step": step}
        | now
        | {"earlier": earlier}
    )


def starts(stored: dict[str, Any]) -> list[dict[str, Any]]:
    """Each start that a `run.json` records, oldest first."""
    latest = {key: value for key, value in stored.items() if key not in _OF_THE_FOLDER}
    return [each for each in (*stored.get("earlier", ()), latest) if "versions" in each]


def changes(stored: dict[str, Any]) -> dict[str, str]:
    """What any of a run's starts had otherwise than this installation: `code` or a library, and how."""
    found = {}
    for start in starts(stored):
        if start.get("code") != code_hash():
            found["code"] = f"tandemrl's training code {start.get('code', 'unrecorded')} (now {code_hash()})"
        for name, then in start["versions"].items():
            if then != (now := installed_version(name)):
                found[name] = f"{name} {then} (now {now or 'not installed'})"
    return found


@cache
def code_hash(package: Path = _PACKAGE) -> str:
    """A hash of our own training code, as it is on disk. Comments, docstrings and layout do not count."""
    digests = []
    for path in package.rglob("[!.]*.py"):
        name = path.relative_to(package).as_posix()
        if name in _TRAINING_ALL_THE_SAME or not name.startswith(_NOT_TRAINING):
            digests.append(digest(ast.parse(path.read_bytes(), path)))
    return hashlib.sha256(" ".join(sorted(digests)).encode()).hexdigest()[:12]


@cache
def installed_version(name: str) -> str | None:
    if name == "python":
        return platform.python_version()
    with suppress(PackageNotFoundError):
        return version(name)
    return None


def _libraries(config: Config) -> list[str]:
    """Ours, and the installed packages that provide the user's environment and its wrappers."""
    env = config.plain()["env"]
    named = [env.get("_target_", ""), (env.get("id") or "").rpartition(":")[0]]
    named += [each["_target_"] if isinstance(each, dict) else each for each in env.get("wrappers") or ()]
    modules = {name.partition(".")[0] for name in named} - {"", "__main__", *_LIBRARIES}
    return [*_LIBRARIES, *(name for module in sorted(modules) for name in _distributions().get(module, ()))]


_distributions = cache(packages_distributions)


@cache
def _hardware() -> dict[str, Any]:
    return {
        "system": platform.platform(),
        "processor": processor(),
        "cores": os.cpu_count(),
        "memory_bytes": psutil.virtual_memory().total,
    }


def processor() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines() if sys.platform == "linux" else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.machine())
