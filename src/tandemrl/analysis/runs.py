"""The runs below a folder, each once, and what is wrong with those that cannot be read."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tandemrl.analysis.results import AGENTS, ResultsError, read_results
from tandemrl.config.schema import NOT_IDENTITY, Config
from tandemrl.config.sections import TARGET
from tandemrl.errors import ConfigError, TandemError, describe
from tandemrl.runs.folder import RunFolder
from tandemrl.runs.table import FAILURES, current_status
from tandemrl.tandem.record import COLUMNS, METRICS, is_timing
from tandemrl.utils.grouping import group_by, natural
from tandemrl.utils.progress import counted


@dataclass(eq=False)
class Run:
    """`curves` holds, by agent and metric, a value or NaN for each iteration from 0 to `length`."""

    name: str
    config: Config
    state: str
    failure: str
    commands: list[str]
    table: dict[str, np.ndarray]
    curves: dict[tuple[str, str], np.ndarray]

    @property
    def length(self) -> int:
        """-1 without a row."""
        return len(self.curves["active", "eval_return"]) - 1

    @property
    def suite(self) -> str:
        env = self.config.env
        return "gym" if env.is_users else env.name if env.name in ("atari", "minatar", "gym") else "classic"

    @property
    def task(self) -> str:
        env = self.config.env
        if env.name == "custom":
            return str(env.extra.get(TARGET))
        return f"{env.name}/{env.game}" if env.game else env.id or env.name

    @cached_property
    def settings(self) -> dict[str, Any]:
        """All that can change the results, apart from the seed."""
        return self.config.settings(without=(*NOT_IDENTITY, "seed"))


def read_runs(root: Path) -> tuple[list[Run], list[str]]:
    """The runs, and a note on each folder that is left out."""
    notes: list[str] = []
    paths = sorted(_folders(root, notes), key=lambda path: natural(str(path)))
    if not paths:
        raise ConfigError(f"{root} holds no run. Name the output_dir of a run or a sweep.")
    found = []
    for path in counted(paths, "Reading", total=len(paths), unit="runs"):
        name = root.resolve().name if path == root else str(path.relative_to(root))
        try:
            found.append(_read(RunFolder(path), name))
        except (TandemError, OSError) as error:
            notes.append(f"{name} is left out: {describe(error)}")
    runs = []
    for same in group_by(found, lambda run: run.config.digest()):
        ended = any(run.state == "finished" for run in same)
        runs.append(kept := max(same, key=lambda run: (not (ended and run.failure), run.length, run.failure)))
        notes += [
            f"{run.name} ({run.state}) is left out: it has the settings and the seed of {kept.name}."
            for run in same
            if run is not kept
        ]
    return runs, notes


def _folders(root: Path, notes: list[str]) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        notes.append(f"{error.filename} is left out: {error.strerror}.")

    seen = set()
    for folder, children, files in os.walk(root, onerror=unreadable, followlinks=True):
        links = (path for name in files if not (path := Path(folder, name)).exists() and path.is_symlink())
        notes += [f"{link} is left out: it is a link to nothing." for link in links]
        real = Path(folder).resolve()
        is_run = real not in seen and bool({"results.csv", "config.yaml", "run.json"} & set(files))
        skipped = children if real in seen else ("checkpoint", "tensorboard") * is_run
        children[:] = sorted(name for name in children if name not in skipped and not name.startswith("."))
        seen.add(real)
        if is_run:
            yield Path(folder)


def _read(folder: RunFolder, name: str) -> Run:
    if not (folder.path / "config.yaml").exists():
        raise ConfigError("it has no config.yaml, so its settings are unknown. Copy the whole folder.")
    record = folder.provenance() if (folder.path / "run.json").exists() else {}
    config, status = folder.settings(), current_status(folder)
    if not (folder.path / "results.csv").exists():
        raise ConfigError(f"it has no results.csv ({status.state}). {status.note}".strip())
    table = read_results(folder.path / "results.csv", train_steps=config.trainer.train_steps)
    curves = _curves(table, fork=config.schedule.fork_iteration or 0)
    complete = len(curves["active", "eval_return"]) > config.trainer.iterations
    state: str = status.state
    if state == "finished" and not complete:
        state = "cut short"
    elif not (folder.path / "status.json").exists():
        state = "finished" if complete else "unfinished"
    failure = f"{state}. {status.note}" if state in FAILURES else ""
    commands = [each["command"] for each in (*record.get("earlier", ()), record) if "command" in each]
    return Run(name, config, state, failure, commands, table, curves)


def _curves(table: dict[str, np.ndarray], *, fork: int) -> dict[tuple[str, str], np.ndarray]:
    metrics = [*METRICS, *(name for name in table if name not in COLUMNS and not is_timing(name))]
    iterations, values = table["iteration"], np.array([table[name] for name in metrics], float)
    count = min(iterations.max(initial=-1) + 1, len(iterations) + 1)
    curves: dict[tuple[str, str], np.ndarray] = {}
    for agent, first in zip(AGENTS, (0, fork), strict=True):
        own = table["agent"] == agent
        lacking = np.setdiff1d(np.arange(first, count), iterations[own])
        # At a fork, the passive agent's first row follows the active one's after a moment.
        if len(lacking) and not (agent == "passive" and fork == count - 1):
            raise ResultsError(f"lacks the {agent} agent's row for iteration {lacking[0]}")
        columns = np.full((len(metrics), count), np.nan)
        columns[:, iterations[own & (iterations < count)]] = values[:, own & (iterations < count)]
        curves |= {(agent, metric): column for metric, column in zip(metrics, columns, strict=True)}
    return curves
