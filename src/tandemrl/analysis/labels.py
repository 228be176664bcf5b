"""Which settings vary between runs, and the shortest names that tell the variants apart."""

from collections.abc import Iterable, Sequence
from typing import Any

from tandemrl.analysis.runs import Run
from tandemrl.config.schema import PassiveConfig, flatten, spell

_NAME_THE_TASK = ("env.name", "env.game", "env.id")
# These go with the task, and count only where they vary within one.
_OF_THE_TASK = ("env.max_episode_steps", "env.kwargs.", "trainer.train_steps")
_PASSIVE_SIDE = ("passive.", "schedule.")
# Of settings that vary together, these name the variant.
_PREFERRED = (".name", ".fork_iteration", ".end")
_PLAIN = flatten({"passive": PassiveConfig(targets="own").model_dump(), "schedule": {"name": "tandem"}})


class Labels:
    """For the runs of one suite. Two runs of a task have the same `variant` only if all settings agree."""

    def __init__(self, runs: Sequence[Run]) -> None:
        keys = dict.fromkeys(key for run in runs for key in run.settings if key not in _NAME_THE_TASK)
        self.varying = [key for key in keys if _varies(key, runs)]
        self._active = _telling([key for key in self.varying if not key.startswith(_PASSIVE_SIDE)], runs)
        self._passive = _telling([key for key in self.varying if key.startswith(_PASSIVE_SIDE)], runs)
        self.keys = [*self._active, *self._passive]

    def variant(self, run: Run) -> str:
        return label(run, self.keys) or "default"

    def active(self, run: Run) -> str:
        """Equal for runs that share their active agent, up to any fork."""
        return label(run, self._active)

    def passive(self, run: Run) -> str:
        return label(run, self._passive) or "passive"

    def order(self, run: Run) -> list[tuple[int, Any]]:
        values = (run.settings.get(key) for key in self.keys)
        return [
            (1, x) if isinstance(x, int | float) else (0, "") if x is None else (2, str(x)) for x in values
        ]

    def departures(self, run: Run) -> int:
        """How many of the passive side's labels differ from the plain tandem's."""
        plain = _PLAIN | {"passive.replay_capacity": run.config.replay.capacity}
        return sum(run.settings.get(key) not in (plain.get(key), None) for key in self._passive)


def label(run: Run, keys: Iterable[str]) -> str:
    """As overrides are typed."""
    found = ((key.removesuffix(".name"), run.settings[key]) for key in keys if key in run.settings)
    return " ".join(f"{key}={_spelled(value)}" for key, value in found)


def _spelled(value: Any) -> str:
    """Differently for different values, such as 1 and '1'."""
    return spell(value) if not isinstance(value, str) or value.isidentifier() else repr(value)


def _varies(key: str, runs: Sequence[Run]) -> bool:
    tasks = [run.task if key.startswith(_OF_THE_TASK) else "" for run in runs]
    values = {(task, repr(run.settings.get(key))) for task, run in zip(tasks, runs, strict=True)}
    return len(values) > len(set(tasks))


def _telling(keys: list[str], runs: Sequence[Run]) -> list[str]:
    """`keys`, less those that follow from an option or a preferred key, as Adam's epsilon from Adam."""
    values = {key: [repr(run.settings.get(key)) for run in runs] for key in keys}
    kept: list[str] = []
    for key in sorted(keys, key=lambda key: [not key.endswith(ending) for ending in _PREFERRED]):
        section = key.rpartition(".")[0]
        causes = [values[each] for each in kept if each.endswith(_PREFERRED) and each.startswith(section)]
        if not causes or len(set(zip(*causes, values[key], strict=True))) > len(
            set(zip(*causes, strict=True))
        ):
            kept.append(key)
    return kept
