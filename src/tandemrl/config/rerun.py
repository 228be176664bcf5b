"""A run's `config.yaml` as the starting point of a new command."""

import copy
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

import yaml

from tandemrl.config.composer import read_file
from tandemrl.config.options import CODE, CONF, PARTS, TARGET, built_in, select, without_targets
from tandemrl.config.overrides import TEXTS
from tandemrl.config.schema import Config, flatten
from tandemrl.errors import ConfigError, warn_once

# The end of each key that holds a hash, and that of the key which names what is hashed.
_HASHES = {CODE: TARGET, "module_hash": "id", "wrappers": "wrappers", "dataset_hash": "dataset"}
# Brings the values read from a file of any format up to date.
Migrate = Callable[[dict[str, Any], Path], dict[str, Any]]


class Rerun:
    """`path` holds all of one job's settings."""

    def __init__(self, path: Path, migrate: Migrate) -> None:
        try:
            values = Config.parse(migrate(without_targets(read_file(path)), path)).plain()
        except ConfigError as error:
            raise ConfigError(f"{path} does not describe a job: {error}") from None
        self._path, self._values = path, values
        # The folder is the old run's, and its sweep has been expanded already.
        values |= {"output_dir": None, "sweep": values.get("sweep", {}) | {"unforked": False}}

    def texts(self) -> dict[str, Any]:
        """The note and the tags, which must stay the text that they are."""
        return {key: self._values[key] for key in TEXTS if self._values.get(key)}

    def suite(self, typed: Collection[str]) -> str:
        """The override that brings the values which a newly chosen option looks up."""
        for group in ("env", "experiment"):
            if group in typed:
                raise ConfigError(
                    f"{group}= brings values for all settings, and so does {self._path}. Remove one, or "
                    "change single keys."
                )
        name = self._values["env"]["name"]
        return f"env={name if name in built_in('env') else 'custom'}"

    def over(self, composed: dict[str, Any], chosen: Collection[str]) -> dict[str, Any]:
        """The stored values, with the options of `composed` in the sections that are `chosen` anew."""
        common = yaml.safe_load((CONF / "config.yaml").read_bytes())
        values = copy.deepcopy(self._values) | {"suite": composed["suite"]}
        for key, defaults in common.items():
            if key not in ("defaults", "hydra"):  # Keys that are newer than the run can be typed too.
                stored = values.get(key, defaults)
                values[key] = defaults | stored if isinstance(defaults, dict) else stored
        for key in sorted(chosen):
            role, _, group = key.rpartition(".")
            kept = {} if group in PARTS else {name: values[key][name] for name in common.get(key, ())}
            select(values, role)[group] = select(composed, key) | kept
        return values

    def compare(self, values: dict[str, Any], given: Collection[str]) -> None:
        """Say so if the code or the data that the run names is no longer what it was."""
        now = flatten(values)
        for key, stored in flatten(self._values).items():
            if not key.endswith(tuple(_HASHES)) or now.get(key, stored) == stored:
                continue
            suffix = next(each for each in _HASHES if key.endswith(each))
            source = key.removesuffix(suffix) + _HASHES[suffix]
            if {source, source.rpartition(".")[0]}.isdisjoint(given):
                warn_once(
                    f"What {source} names has been edited since {self._path} was written. This job uses "
                    "today's version."
                )
