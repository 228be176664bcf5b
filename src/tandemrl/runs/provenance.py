"""`run.json`: the command, execution plan, versions and hardware that a run's results come from."""

import os
import platform
import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import psutil

from tandemrl.runs.folder import RunFolder

_PACKAGES = ("tandemrl", "torch", "numpy", "gymnasium", "ale-py", "minatar", "hydra-core", "omegaconf")


def record(
    folder: RunFolder, *, step: int, command: str, plan: dict[str, Any], device: str, env_code: str | None
) -> None:
    """What a run continues with is at the top; what it used before, if that differs, under `earlier`."""
    stored = folder.provenance()
    earlier = stored.pop("earlier", [])
    now: dict[str, Any] = {
        "plan": plan,
        "versions": _versions(),
        "hardware": _hardware() | {"device": device},
    }
    now |= {"env_code": env_code} if env_code else {}
    if stored.get("command") == command and all(stored.get(key) == value for key, value in now.items()):
        return
    if "plan" in stored and step:
        earlier.append({key: value for key, value in stored.items() if key != "format"})
    folder.write_provenance({"command": command, "from_step": step, **now, "earlier": earlier})


@cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: version(name) for name in _PACKAGES}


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
