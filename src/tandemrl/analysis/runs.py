"""The runs below a folder, each once, and what is wrong with those that cannot be read."""

import math
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tandemrl.analysis.results import AGENTS, REPEAT, ResultsError, read_results
from tandemrl.analysis.statistics import UNBOUNDED, Bounds, known
from tandemrl.config.options import TARGET
from tandemrl.config.schema import NOT_IDENTITY, Config
from tandemrl.errors import ConfigError, TandemError, describe
from tandemrl.runs import provenance
from tandemrl.runs.folder import RunFolder
from tandemrl.runs.table import current_status
from tandemrl.tandem.schedule import Schedule
from tandemrl.utils.grouping import group_by, natural
from tandemrl.utils.progress import counted

# Settings of an environment that change what an agent learns from, but not how an episode is scored.
_NOT_SCORING = ("reward_clip", "terminal_cap", "terminal_life", "observation_layout", "observation_scale")
# The columns that tell one active agent from another.
_TELLING = ("eval_return", "loss", "mean_q")


@dataclass(eq=False)
class Run:
    """One run folder, as read.

    Attributes:
        failure: Why the run does not count, if it failed.
        curves: By agent and column, a value or NaN for each iteration from 0 to `length`.
        recorded: The last iteration in `results.csv`.
        diverged, exploded: By agent, the step at which that happened.
        software: For our code's hash and each library, the versions that trained the run, in order.
        floored_from: By agent, the first iteration that has the task's lowest return in place of its own.
    """

    name: str
    config: Config
    state: str
    failure: str
    commands: list[str]
    curves: dict[tuple[str, str], np.ndarray]
    recorded: int
    diverged: dict[str, int]
    exploded: dict[str, int]
    software: dict[str, list[str]]
    floored_from: dict[str, int] = field(default_factory=dict)

    @property
    def is_complete(self) -> bool:
        """Whether the job ran to its end, which it also does after its passive learner has diverged."""
        return self.state in ("finished", "diverged") and self.recorded >= self.config.trainer.iterations

    @property
    def length(self) -> int:
        """-1 without a row."""
        return len(self.curves["active", "eval_return"]) - 1

    @property
    def schedule(self) -> Schedule:
        return self.config.schedule.plain()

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

    @cached_property
    def group_key(self) -> str:
        """Equal for runs that differ in nothing but the seed. The hashes of the user's code are settings."""
        return repr(sorted(self.settings.items()))

    @property
    def scoring(self) -> str:
        """Equal for runs whose returns are on one scale: the same task, episode cap, arguments and code."""
        env = {key.removeprefix("env."): x for key, x in self.settings.items() if key.startswith("env.")}
        return repr(sorted(item for item in env.items() if item[0] not in _NOT_SCORING))

    @property
    def return_bounds(self) -> Bounds:
        """The lowest and the highest return that the task's rules allow, where we know them."""
        cap = self.settings.get("env.max_episode_steps", math.inf)
        bounds = {
            "cartpole": (0, cap),
            "acrobot": (-cap, 0),
            "mountaincar": (-cap, 0),
            "minatar": (0, math.inf),
        }
        return UNBOUNDED if self.config.env.is_users else bounds.get(self.config.env.name, UNBOUNDED)

    @property
    def changes(self) -> str:
        """The code and libraries that changed between the run's starts, in words."""
        return self.describe_software(name for name, versions in self.software.items() if len(versions) > 1)

    def has_active_agent_of(self, other: "Run") -> bool:
        """For a run with the same active settings and seed: whether their results agree up to any fork.

        Other code or hardware gives another active agent, and so does an environment that no seed determines.
        """
        last, schedules = min(self.length, other.length), {self.schedule, other.schedule}
        if len(schedules) > 1:
            last = min(last, *(each.fork_iteration for each in schedules if each.fork_iteration is not None))
        own, theirs = (
            np.array([run.curves["active", column][: last + 1] for column in _TELLING])
            for run in (self, other)
        )
        both = np.isfinite(own) & np.isfinite(theirs)
        return np.allclose(own[both], theirs[both])  # A spreadsheet may have rounded them.

    def describe_software(self, names: Iterable[str]) -> str:
        return ", ".join(
            f"{name} {' to '.join(self.software[name])}" for name in names if name in self.software
        )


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
    for same in group_by(found, lambda run: (run.group_key, run.config.seed)):
        runs.append(kept := _best_copy(same))
        notes += [
            f"{run.name} ({run.state}) is left out: it has the settings and the seed of {kept.name}."
            for run in same
            if run is not kept
        ]
    return runs, notes


def _best_copy(copies: list[Run]) -> Run:
    """A copy from before a divergence or a failure must not hide it, and a failed repeat hides no result."""
    ended = any(run.is_complete for run in copies)
    return max(
        copies, key=lambda run: (not (ended and run.failure), run.length, bool(run.diverged), run.failure)
    )


def _folders(root: Path, notes: list[str]) -> Iterator[Path]:
    def unreadable(error: OSError) -> None:
        notes.append(f"{error.filename} is left out: {error.strerror}.")

    seen = set()
    for folder, children, files in os.walk(root, onerror=unreadable, followlinks=True):
        links = (path for name in files if not (path := Path(folder, name)).exists() and path.is_symlink())
        notes += [f"{link} is left out: it is a link to nothing." for link in links]
        real = Path(folder).resolve()
        is_run = real not in seen and bool({"results.csv", "config.yaml", "run.json"} & set(files))
        skipped = ("checkpoint", "tensorboard") if is_run else children if real in seen else ()
        children[:] = sorted(name for name in children if name not in skipped and not name.startswith("."))
        seen.add(real)
        if is_run:
            yield Path(folder)


def _read(folder: RunFolder, name: str) -> Run:
    if not (folder.path / "config.yaml").exists():
        raise ConfigError("it has no config.yaml, so its settings are unknown. Copy the whole folder.")
    record = folder.provenance() if (folder.path / "run.json").exists() else {}
    config, status = folder.config(), current_status(folder)
    if not (folder.path / "results.csv").exists():
        advice = f"To get it back, {REPEAT}." if status.complete else status.note
        raise ConfigError(f"it has no results.csv ({status.state}). {advice}".strip())
    table = read_results(folder.path / "results.csv", train_steps=config.trainer.train_steps)
    curves = _curves(table, fork=config.schedule.fork_iteration or 0)
    recorded = len(curves["active", "step"]) - 1
    complete = recorded >= config.trainer.iterations
    state: str = status.state
    if state == "finished" and not complete:
        state = "cut short"
    elif not (folder.path / "status.json").exists():
        state = "finished" if complete else "unfinished"
    diverged = status.diverged | _steps_of("diverged_step", curves)
    starts = provenance.starts(record)
    return Run(
        name=name,
        config=config,
        state=state,
        failure=f"{state}. {status.note}" if status.failed and not diverged else "",
        commands=[each["command"] for each in starts if "command" in each],
        curves=curves,
        recorded=recorded,
        diverged=diverged,
        exploded=status.exploded | _steps_of("exploded_step", curves),
        software=_software(starts),
    )


def _steps_of(column: str, curves: dict[tuple[str, str], np.ndarray]) -> dict[str, int]:
    return {agent: int(steps[0]) for agent in AGENTS if len(steps := known(curves[agent, column]))}


def _software(starts: list[dict[str, Any]]) -> dict[str, list[str]]:
    used = [
        {"code": each.get("code", "unrecorded")} | each["versions"] for each in starts if "versions" in each
    ]
    names = dict.fromkeys(name for each in used for name in each)
    return {name: list(dict.fromkeys(str(each[name]) for each in used if name in each)) for name in names}


def _curves(table: dict[str, np.ndarray], *, fork: int) -> dict[tuple[str, str], np.ndarray]:
    metrics = [name for name in table if name not in ("iteration", "agent")]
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
