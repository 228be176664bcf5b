"""Which settings vary between runs, and the shortest names that tell the variants apart."""

from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

from tandemrl.analysis.runs import Run
from tandemrl.config.composer import Composer
from tandemrl.config.options import TARGET
from tandemrl.config.schema import flatten, spell
from tandemrl.config.sections import PassiveConfig
from tandemrl.config.study import Study
from tandemrl.errors import ConfigError
from tandemrl.utils.grouping import group_by

_NAME_THE_TASK = ("env.name", "env.game", "env.id")
_PASSIVE_SIDE = ("passive.", "schedule.")
_PLAIN = flatten(
    {"passive": PassiveConfig.model_validate({"targets": "own"}).model_dump(), "schedule": {"name": "tandem"}}
)


class Labels:
    """For the runs of one suite. Two runs of a task have the same `variant` only if all settings agree."""

    def __init__(self, runs: Sequence[Run]) -> None:
        keys = dict.fromkeys(key for run in runs for key in run.settings if key not in _NAME_THE_TASK)
        self.varying = [key for key in keys if _varies(key, runs)]
        alike = group_by(runs, _options)
        telling = [key for key in self.varying if not all(_follows(key, same, runs) for same in alike)]
        telling.sort(key=lambda key: not key.endswith(".name"))
        self._active = [key for key in telling if not key.startswith(_PASSIVE_SIDE)]
        self._passive = [key for key in telling if key.startswith(_PASSIVE_SIDE)]
        self.keys = [*self._active, *self._passive]

    def variant(self, run: Run) -> str:
        return label(run, self.keys) or "default"

    def active(self, run: Run) -> str:
        """Equal for runs that share their active agent, up to any fork."""
        return label(run, self.keys if run.config.passive.play_share else self._active)

    def passive(self, run: Run) -> str:
        return label(run, self._passive) or "passive"

    def order(self, run: Run) -> list[tuple[int, Any]]:
        """By the active side, then the plain passive side first, then by value."""
        values = [run.settings.get(key) for key in self.keys]
        values.insert(len(self._active), self.departures(run) > 0)
        return [(0, x) if isinstance(x, int | float) else (1, str(x)) for x in values]

    def departures(self, run: Run, prefix: str = "") -> int:
        """How many of the passive side's labels differ from the plain tandem's."""
        keys = (key for key in self._passive if key.startswith(prefix))
        return sum(run.settings.get(key) not in (_plain(key, run), None) for key in keys)


def label(run: Run, keys: Iterable[str]) -> str:
    """As overrides are typed."""
    found = ((key.removesuffix(".name"), run.settings[key]) for key in keys if key in run.settings)
    return " ".join(f"{key}={_spelled(value)}" for key, value in found)


def _varies(key: str, runs: Iterable[Run]) -> bool:
    """A null that is passed to the user's class differs from no value."""
    return len({(key in run.settings, repr(run.settings.get(key))) for run in runs}) > 1


def _spelled(value: Any) -> str:
    ambiguous = isinstance(value, str) and (value in ("true", "false") or " " in value)
    return repr(value) if ambiguous else spell(value)


def _plain(key: str, run: Run) -> Any:
    """In the plain tandem, the passive learner is like the active one."""
    shared = key.removeprefix("passive.").replace("replay_capacity", "replay.capacity")
    if shared.startswith(("network.", "optimizer.", "agent.", "replay.")):
        return run.settings.get(f"active.{shared}", run.settings.get(shared))
    return _PLAIN.get(key)


def _options(run: Run) -> tuple[tuple[str, str], ...]:
    return tuple(
        (key.removesuffix(".name"), name) for key, name in run.settings.items() if key.endswith(".name")
    )


def _follows(key: str, runs: Sequence[Run], everyone: Sequence[Run]) -> bool:
    """Whether the value comes with the options that these runs share, as Adam's epsilon with Adam, or a
    cap with a task.
    """
    first, (section, _, leaf) = runs[0], key.rpartition(".")
    if leaf == "name":
        return False
    if key == "env.module_hash":  # Each task may have a module of its own, but only one version of it.
        tasks = group_by(everyone, lambda run: run.task)
        return not any(_varies(key, same) for same in tasks)
    if key == "epsilon.start" and first.suite == "classic":
        return all(run.config.epsilon.start == run.config.epsilon.end for run in runs)
    values = {repr(run.settings.get(key)) for run in runs}
    if any(f"{section}.{TARGET}" in run.settings for run in runs) and leaf not in PassiveConfig.common:
        name = f"{section}.name"  # We know no defaults of the user's option, so all its runs must agree.
        peers = (run for run in everyone if run.settings.get(name) == first.settings.get(name))
        return not _varies(key, peers)
    ours = [f"{group}={name}" for group, name in _options(first) if f"{group}.{TARGET}" not in first.settings]
    if first.suite == "gym":
        ours += ["env=gym", "env.id=any"]
    usual = _defaults(*ours)
    return bool(usual) and values == {repr(usual.get(key))}


@cache
def _defaults(*options: str) -> dict[str, Any]:
    try:
        return Study(Composer(), options, multirun=False).first_job().config.settings()
    except ConfigError:  # An option from the user's own folder.
        return {}
