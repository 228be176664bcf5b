"""One composed choice of options, into which each of its jobs' values are set."""

import copy
import itertools
import re
from functools import reduce
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from tandemrl.config import hydra_keys
from tandemrl.config.keys import Keys
from tandemrl.config.options import PARTS, ROLES, SECTIONS, TARGET, built_in, select, without_targets
from tandemrl.config.overrides import REMOVED, TEXTS, Axis, as_list
from tandemrl.config.schema import flatten
from tandemrl.errors import ConfigError

# What our adapters give the user's network and optimizer, unless their files say otherwise.
_ADAPTER_VALUES: dict[str, dict[str, Any]] = {
    "network": {"dueling": False},
    "optimizer": {
        "clip_norm": "${oc.select:suite.clip_norm,0.0}",
        "schedule": "constant",
        "schedule_steps": None,
        "schedule_end": 0.0,
    },
}


class Template:
    """OmegaConf is slow, so it sees only the values that take part in an interpolation.

    Attributes:
        given: Keys that a preset gives in place of the suite's.
    """

    def __init__(
        self,
        values: dict[str, Any],
        grid: dict[str, Axis],
        hydra: DictConfig,
        texts: list[str],
        moment: dict[str, Any],
    ) -> None:
        """`moment` is shared by a command's templates, so that `${now:...}` is the same for all jobs."""
        without_targets(values)
        for key in SECTIONS:
            _complete_users(key, select(values, key))
        for key in TEXTS:
            if key in grid:
                values[key] = None
        self._values, self._grid, self._hydra, self._texts, self._moment = values, grid, hydra, texts, moment
        self.keys = Keys(values, grid)
        fork = values["schedule"].get("fork_iteration", "${}")
        self.given = () if "${" in str(fork) else ("schedule.fork_iteration",)
        typed = (value for axis in grid.values() for value in axis.values)
        interpolations = (text for text in map(str, (*flatten(values).values(), *typed)) if "${" in text)
        self._mentioned = {word for text in interpolations for word in re.findall(r"\w+", text)}
        self._resolved: dict[str, dict[str, Any]] = {}

    def filled(self, point: dict[str, Any]) -> dict[str, Any]:
        """A job's plain values. A key that names its option, as `passive.cql.alpha` does, wins."""
        scoped_last = sorted(point, key=lambda key: self.keys.unscoped(key) != key)
        given = {self.keys.unscoped(key): point[key] for key in scoped_last if not self._grid[key].group}
        early = {key: value for key, value in given.items() if self._needs_omegaconf(key, value)}
        if (memo := repr(early)) not in self._resolved:
            self._resolved[memo] = self._resolve(early)
        values = copy.deepcopy(self._resolved[memo])
        for key, value in given.items():
            *path, leaf = key.split(".")
            if value is REMOVED:
                select(values, ".".join(path)).pop(leaf, None)
            elif key not in early:
                section = reduce(lambda outer, part: outer.setdefault(part, {}), path, values)
                section[leaf] = copy.deepcopy(value)
        _inherit(values, point)
        if TARGET in values["env"] or values["env"]["name"] == "gym":
            # Always stored, since a run without them is read by the rules of earlier versions.
            for key in ("observation_layout", "observation_scale"):
                values["env"].setdefault(key, "auto")
        values["tags"] = as_list(values.get("tags"))
        return values

    def _needs_omegaconf(self, key: str, value: Any) -> bool:
        if key in TEXTS or value is REMOVED:
            return False
        is_plain = not isinstance(value, dict) and "${" not in str(value) and not key.startswith("env.kwargs")
        return not (is_plain and self._mentioned.isdisjoint(key.split(".")))

    def _resolve(self, given: dict[str, Any]) -> dict[str, Any]:
        hydra_keys.serve(self._hydra, self._texts)
        try:
            config = OmegaConf.create(self._values)
            OmegaConf.get_cache(config).update(self._moment)
            for key, value in given.items():
                if key == "output_dir" and value:  # It may have been written as `hydra.run.dir`.
                    value = value.replace("${hydra.", "${hydra:")
                OmegaConf.update(config, key, value)
            values: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
        except OmegaConfBaseException as error:
            raise unresolved(error) from None
        self._moment.update(OmegaConf.get_cache(config))
        values.pop("suite", None)
        return values


def unresolved(error: OmegaConfBaseException) -> ConfigError:
    reason = str(error).partition("\n")[0].rpartition("while resolving interpolation: ")[2]
    return ConfigError(f"{error.full_key} cannot be worked out: {reason}. Correct its value.")


def _complete_users(key: str, section: dict[str, Any]) -> None:
    """Give a section with the user's class a name, and the values of our adapter."""
    if TARGET not in section:
        return
    name = section.setdefault("name", str(section[TARGET]).rpartition(".")[2])
    owners = [each for each, option in built_in(key).items() if option[TARGET] == section[TARGET]]
    if owners and name not in owners and name in built_in(key):
        raise ConfigError(
            f"A file sets {key}.name={name}, but leaves the class of {key}={owners[0]}. Choose the option in "
            f"its defaults instead, as in `- override /{key}: {name}`."
        )
    section |= _ADAPTER_VALUES.get(key.rpartition(".")[2], {}) | section


def _inherit(values: dict[str, Any], point: dict[str, Any]) -> None:
    """A learner's own option takes the shared values that were typed; if it is the same option, all."""
    for role, part in itertools.product(ROLES, PARTS):
        shared, own = values[part], select(values, f"{role}.{part}")
        if "name" not in own or point.get(f"{role}.{part}", REMOVED) is REMOVED:
            continue
        same = all(own.get(each) == shared.get(each) for each in ("name", TARGET))
        for key in shared:
            typed = f"{part}.{key}" in point and key != TARGET and key in own
            if (same or typed) and f"{role}.{part}.{key}" not in point:
                own[key] = shared[key]
