"""The jobs that a command asks for."""

import copy
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, cast

from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from tandemrl.config import code, overrides
from tandemrl.config.composer import Composer
from tandemrl.config.effects import idle_keys
from tandemrl.config.keys import Keys
from tandemrl.config.overrides import MAX_JOBS, Axis
from tandemrl.config.schema import NOT_IDENTITY, Config, spell
from tandemrl.config.sections import CODE, TARGET
from tandemrl.datasets.location import fingerprint
from tandemrl.errors import ConfigError, warn_once
from tandemrl.utils.progress import counted

Axes = dict[str, Axis]

# Keys that we apply to the user's class too.
_OURS_IN_THEIRS: dict[str, dict[str, Any]] = {
    "network": {"dueling": False},
    "optimizer": {"clip_norm": "${oc.select:suite.clip_norm,0.0}"},
}
_PLAIN = {"passive": {"name": "dqn", "targets": "own"}, "schedule": {"name": "tandem"}}


@dataclass(frozen=True)
class Job:
    """`label` holds the values that tell it from the sweep's other jobs; `given`, the keys that were set."""

    config: Config
    label: dict[str, str]
    given: frozenset[str]


class Study:
    """Hydra composes each combination of options once. The values are then set without it, which is
    twenty times faster.
    """

    def __init__(self, composer: Composer, texts: Sequence[str], *, multirun: bool) -> None:
        self.composer = composer
        self._typed, self.hydra_overrides = overrides.parse(texts, composer)
        self.is_sweep = multirun
        self._bases: dict[tuple[str, ...], tuple[DictConfig, Keys]] = {}
        self._previous = OmegaConf.create()
        self._hash_code = cache(code.fingerprint)
        experiments = self._typed.get("experiment")
        self._grids = [self._grid(name) for name in experiments.values] if experiments else [self._grid(None)]
        for axis in (axis for grid in self._grids for axis in grid.values() if len(axis.values) > 1):
            self._check_sweepable(axis)
        if experiments and len(experiments.values) > 1:
            self._check_sweepable(experiments)
        self._size = sum(_count(axis for axis in grid.values() if axis.group) for grid in self._grids)
        if self._size <= MAX_JOBS:
            self._size = sum(_count(axes) for _, axes in self._narrowed())
        if self._size > MAX_JOBS:
            sizes = [f"{key} ({len(a.values):,})" for key, a in self._grids[0].items() if len(a.values) > 1]
            raise ConfigError(
                f"This sweep has at least {self._size:,} jobs, from {', '.join(sizes)}; the limit is "
                f"{MAX_JOBS:,}. Sweep over fewer values."
            )

    def jobs(self) -> list[Job]:
        """Every distinct job. A key that only some of the swept options have is set for those."""
        self._check_keys()
        jobs: dict[str, Job] = {}
        for grid, point in counted(self._points(), "Reading", total=self._size, unit="jobs"):
            job = self._job(grid, point)
            if (
                job.config.passive.name == "layer_norm"
                and job.config.network.is_users
                and self._from_preset(grid)
            ):
                warn_once("passive=layer_norm is left out: it cannot change a network of your own.")
                continue
            for each in (job, *self._unforked(job)):
                known = jobs.setdefault(each.config.digest(), each)
                if each.config.trainer.iterations > known.config.trainer.iterations:
                    jobs[each.config.digest()] = each
        if len({job.config.output_dir for job in jobs.values()}) > 1:
            raise ConfigError(
                "output_dir differs between jobs. Name one folder: each job gets its own in it."
            )
        self._check_effects(list(jobs.values()))
        self.is_sweep |= len(jobs) > 1
        return list(jobs.values())

    def _from_preset(self, grid: Axes) -> bool:
        return "passive" in grid and grid["passive"] is not self._typed.get("passive")

    def first_job(self) -> Job:
        self._check_keys()
        return self._job(*next(self._points()))

    def first_choices(self) -> tuple[str, ...]:
        """The overrides that compose the first job's options, and with them Hydra's own settings."""
        return self._choices(*next(self._points()))

    def _grid(self, experiment: str | None) -> Axes:
        """The experiment's axes, then the typed ones in their place."""
        typed = dict(self._typed)
        if "experiment" in typed:
            typed["experiment"] = typed["experiment"]._replace(values=[experiment])
        chosen = [f"experiment={experiment}"] if experiment else []
        hydra = self.composer.compose([*chosen, *self.hydra_overrides]).hydra
        self.is_sweep |= hydra.mode == RunMode.MULTIRUN
        params = [f"{key}={values}" for key, values in (hydra.sweeper.get("params") or {}).items()]
        preset, _ = overrides.parse(params if self.is_sweep else [], self.composer)
        if "env" in typed and typed["env"].values != [hydra.runtime.choices.get("env")]:
            preset.pop("env.game", None)  # Another suite has other games.
        if (
            "passive" in preset
            and (own := typed.get(f"passive.{TARGET}"))
            and typed["passive"].values == ["custom"]
        ):
            # The class joins the preset's algorithms.
            del typed[own.key]
            typed["passive"] = preset["passive"]._replace(values=[*preset["passive"].values, "custom"])
            own = own._replace(key=f"passive.custom.{TARGET}")
            typed[own.key] = own
        return preset | typed

    def _check_sweepable(self, axis: Axis) -> None:
        text = f"{axis.key}={','.join(map(spell, axis.values[:4]))}{',...' * (len(axis.values) > 4)}"
        if not self.is_sweep:
            raise ConfigError(
                f"{text} is several values. Add -m to sweep over them. For one number, leave out the "
                "commas, as in 1000000 or 0.001."
            )
        if f"{axis.key}.".startswith(tuple(f"{key}." for key in NOT_IDENTITY)):
            raise ConfigError(
                f"{text} cannot be swept: jobs that differ only in {axis.key} are the same job. "
                "Give it one value."
            )

    def _options(self) -> Iterator[tuple[Axes, dict[str, Any]]]:
        for grid in self._grids:
            yield from ((grid, point) for point in _product([axis for axis in grid.values() if axis.group]))

    def _narrowed(self) -> Iterator[tuple[Axes, list[Axis]]]:
        """For each choice of options, the axes that apply to it. Options' own axes do not multiply."""
        for grid, options in self._options():
            keys = self._base(grid, options)[1]
            axes = [axis for key, axis in grid.items() if axis.group or key in keys]
            yield grid, [axis._replace(values=[options[axis.key]]) if axis.group else axis for axis in axes]

    def _points(self) -> Iterator[tuple[Axes, dict[str, Any]]]:
        return ((grid, point) for grid, axes in self._narrowed() for point in _product(axes))

    def _choices(self, grid: Axes, point: dict[str, Any]) -> tuple[str, ...]:
        return *(a.choice(point[key]) for key, a in grid.items() if a.group), *self.hydra_overrides

    def _base(self, grid: Axes, point: dict[str, Any]) -> tuple[DictConfig, Keys]:
        choices = self._choices(grid, point)
        if choices not in self._bases:
            values = cast(dict[str, Any], OmegaConf.to_container(self.composer.compose(choices)))
            del values["hydra"]
            if missing := [
                name
                for name in ("env", "network", "optimizer", "agent", "active", "passive", "schedule")
                if name not in values
            ]:
                raise ConfigError(
                    f"The configuration has no {missing[0]}. Start its defaults with `- config`."
                )
            if "experiment" in values:
                raise ConfigError(
                    f"experiment={point.get('experiment')} lacks its first line. Add `# @package _global_`."
                )
            for key, section in code.targeted(values):
                if not key.startswith("callbacks."):
                    section.setdefault("name", str(section[TARGET]).rpartition(".")[2])
                section |= _OURS_IN_THEIRS.get(key.rpartition(".")[2], {}) | section
            for group in ("env", "network", "optimizer", "active", "passive"):
                if "name" not in values[group]:
                    raise ConfigError(
                        f"The file of {group}={point.get(group)} gives neither name nor {TARGET}. Add one."
                    )
            self._bases[choices] = OmegaConf.create(values), Keys(values, grid)
        return self._bases[choices]

    def _check_keys(self) -> None:
        """Refuse a key that no job uses, unless it is the experiment's and its option has been replaced."""
        used: set[str] = set()
        owners: dict[str, set[str]] = {}
        unused: dict[str, tuple[Axis, Keys]] = {}
        for grid, point in self._options():
            keys = self._base(grid, point)[1]
            for key, axis in grid.items():
                replaced = key not in self._typed and key.partition(".")[0] in self._typed
                if axis.group or key in keys or replaced:
                    used.add(key)
                    if not axis.group and (owner := keys.owner(key)):
                        owners.setdefault(key, set()).add(owner)
                else:
                    unused[key] = axis, keys
        for key, names in owners.items():
            if len(names) > 1:
                raise ConfigError(
                    f"{key} is a setting of {' and of '.join(sorted(names))}. Say whose you mean, as in "
                    f"{key.replace('.', f'.{min(names)}.')}."
                )
        for key, (axis, keys) in unused.items():
            if key not in used:
                text = f"{key}={','.join(map(spell, axis.values[:8]))}"
                raise ConfigError(keys.refusal(key, text, self.composer))

    def _check_effects(self, jobs: Sequence[Job]) -> None:
        """Refuse a typed key whose value no job would notice."""
        for key, reason in idle_keys(jobs[0].config):
            if key in self._typed and all(key in dict(idle_keys(job.config)) for job in jobs):
                values = ",".join(map(spell, self._typed[key].values[:8]))
                raise ConfigError(f"{key}={values} would have no effect: {reason}")

    def _job(self, grid: Axes, point: dict[str, Any]) -> Job:
        base, keys = self._base(grid, point)
        composed = copy.deepcopy(base)
        OmegaConf.copy_cache(self._previous, composed)  # So that `${now:...}` is one moment for all jobs.
        self._previous = composed
        try:
            for key in sorted(point, key=lambda key: keys.unscoped(key) != key):
                if not grid[key].group:
                    OmegaConf.update(composed, keys.unscoped(key), point[key])
            values = cast(dict[str, Any], OmegaConf.to_container(composed, resolve=True))
        except OmegaConfBaseException as error:
            reason = str(error).partition("\n")[0]
            raise ConfigError(
                f"{error.full_key} cannot be worked out: {reason}. Correct its value."
            ) from None
        values.pop("suite", None)
        _inherit(values, point)
        self._stamp(values)
        config = Config.parse(values)
        swept = [
            key for key in point if len(grid[key].values) > 1 or (key == "experiment" and self._grids[1:])
        ]
        settings = config.settings()
        label = {key: spell(settings.get(key, point[key])) for key in swept if key != "seed"}
        given = set(point)
        if "fork_iteration" in base.schedule and not OmegaConf.is_interpolation(
            base.schedule, "fork_iteration"
        ):
            given.add("schedule.fork_iteration")  # By a preset, in place of the suite's.
        return Job(config, label | {"seed": str(config.seed)}, frozenset(given))

    def _stamp(self, values: dict[str, Any]) -> None:
        """Make the user's code and data part of the job's identity."""
        for key, section in code.targeted(values):
            code.search_in(self.composer.arguments["config_dir"], self.composer.arguments["config_path"], ".")
            if digest := self._hash_code(key, spell(section[TARGET])):
                section[CODE] = digest
        if source := values["passive"].get("dataset"):
            values["passive"]["dataset_hash"] = fingerprint(str(source))

    def _unforked(self, job: Job) -> Iterator[Job]:
        if job.config.sweep.unforked and job.config.schedule.forks:
            label = {key: value for key, value in job.label.items() if key.partition(".")[0] not in _PLAIN}
            config = Config.parse(job.config.plain() | _PLAIN)
            yield replace(job, config=config, label={"schedule": "tandem"} | label)


def _product(axes: Sequence[Axis]) -> Iterator[dict[str, Any]]:
    for values in itertools.product(*(axis.values for axis in axes)):
        yield {axis.key: value for axis, value in zip(axes, values, strict=True)}


def _count(axes: Iterable[Axis]) -> int:
    return math.prod(len(axis.values) for axis in axes)


def _inherit(values: dict[str, Any], point: dict[str, Any]) -> None:
    """A learner's own option takes the shared values that were set; if it is the same option, all."""
    for role, section in itertools.product(("active", "passive"), ("network", "optimizer")):
        shared, own = values[section], values[role].get(section, {})
        for key in own.keys() & shared.keys() if f"{role}.{section}" in point else ():
            typed = f"{section}.{key}" in point and key != TARGET
            applies = typed or all(own.get(each) == shared.get(each) for each in ("name", TARGET))
            if applies and f"{role}.{section}.{key}" not in point:
                own[key] = shared[key]
