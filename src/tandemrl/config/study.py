"""The jobs that a command asks for."""

import itertools
import math
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from tandemrl.config import code, hydra_keys, overrides
from tandemrl.config.composer import Composer
from tandemrl.config.effects import idle_keys
from tandemrl.config.keys import Keys
from tandemrl.config.options import CODE, GROUPS, SECTIONS, TARGET
from tandemrl.config.overrides import MAX_JOBS, REMOVED, Axis, as_list
from tandemrl.config.rerun import Migrate, Rerun
from tandemrl.config.schema import NOT_IDENTITY, Config, spell
from tandemrl.config.template import Template, unresolved
from tandemrl.datasets.location import fingerprint
from tandemrl.errors import ConfigError, warn_once
from tandemrl.utils.progress import counted

Axes = dict[str, Axis]

_PLAIN = {"passive": {"name": "dqn", "targets": "own"}, "schedule": {"name": "tandem"}}


@dataclass(frozen=True)
class Job:
    """`label` holds the values that tell it from the sweep's other jobs; `given`, the keys that were set."""

    config: Config
    label: dict[str, str]
    given: frozenset[str]


class Study:
    """Hydra composes each combination of options once, into a `Template` that takes the values.

    `migrate` is for a run's `config.yaml`, where the composer's flags name one.
    """

    def __init__(
        self,
        composer: Composer,
        texts: Sequence[str],
        *,
        multirun: bool,
        migrate: Migrate = lambda values, _: values,
    ) -> None:
        self.composer, self._texts = composer, [text.strip() for text in texts]
        self._typed, self.hydra_overrides = overrides.parse(texts, composer)
        self.is_sweep = multirun
        self._rerun = None
        self._suite: tuple[str, ...] = ()
        if composer.job_file:
            self._rerun = Rerun(composer.job_file, migrate)
            self._suite = (self._rerun.suite(self._typed),)
        code.search_in(composer.arguments["config_dir"], composer.arguments["config_path"], ".")
        self._templates: dict[tuple[str, ...], Template] = {}
        self._wishes: dict[str | None, hydra_keys.Wishes] = {}
        self._moment: dict[str, Any] = {}
        self._hash_code, self._hash_module = cache(code.fingerprint), cache(code.of_env)
        experiments = self._typed.get("experiment")
        self._grids = [self._grid(name) for name in experiments.values] if experiments else [self._grid(None)]
        for axis in (axis for grid in self._grids for axis in grid.values() if len(axis.values) > 1):
            self._check_sweepable(axis)
        if experiments and len(experiments.values) > 1:
            self._check_sweepable(experiments)
        self._apply_wishes()
        self._size = sum(_count(axis for axis in grid.values() if axis.group) for grid in self._grids)
        if self._size <= MAX_JOBS:
            self._unlisted = self._check_keys()
            self._size = sum(_count(axes) for _, axes in self._narrowed())
        if self._size > MAX_JOBS:
            sizes = [f"{key} ({len(a.values):,})" for key, a in self._grids[0].items() if len(a.values) > 1]
            raise ConfigError(
                f"This sweep has at least {self._size:,} jobs, from {', '.join(sizes)}; the limit is "
                f"{MAX_JOBS:,}. Sweep over fewer values."
            )

    def jobs(self) -> list[Job]:
        """Every distinct job. A key that only some of the swept options have is set for those."""
        self._job(*next(self._points()), check=True)  # Loading torch is no progress to show.
        jobs: dict[str, Job] = {}
        for grid, point in counted(self._points(), "Reading", total=self._size, unit="jobs"):
            job = self._job(grid, point, check=True)
            if self._from_preset(grid) and _cannot_change_network(job.config):
                warn_once(
                    f"passive={job.config.passive.name} is left out: it cannot change a network of your own."
                )
                continue
            for each in (job, *self._unforked(job)):
                known = jobs.setdefault(digest := each.config.digest(), each)
                if each.config.trainer.iterations > known.config.trainer.iterations:
                    jobs[digest] = each
        if len({job.config.output_dir for job in jobs.values()}) > 1:
            raise ConfigError(
                "output_dir differs between jobs. Name one folder: each job gets its own in it."
            )
        self._check_effects(list(jobs.values()))
        self.is_sweep |= len(jobs) > 1
        for wishes in self._wishes.values():
            if wishes.launcher and not self.is_sweep:
                raise ConfigError(f"{wishes.launcher} has no effect on a single run. Add -m.")
        return list(jobs.values())

    @property
    def sets_values(self) -> bool:
        """Whether the command does more than choose options."""
        return any(not axis.group for axis in self._typed.values())

    def _from_preset(self, grid: Axes) -> bool:
        return "passive" in grid and grid["passive"] is not self._typed.get("passive")

    def first_job(self) -> Job:
        """Classes are imported only if the command, or a file of the user's, may have set their keys."""
        grid, point = next(self._points())
        typed = {
            key.rpartition(".")[0] for key, axis in self._typed.items() if not axis.group and key != "env.id"
        }
        has_own_files = any(self.composer.arguments.values())
        return self._job(grid, point, check=has_own_files or not typed.isdisjoint(SECTIONS))

    def first_choices(self) -> tuple[str, ...]:
        """The overrides that compose the first job's options, and with them Hydra's own settings."""
        return self._choices(*next(self._points()))

    def _grid(self, experiment: str | None) -> Axes:
        """The experiment's axes, then the typed ones in their place."""
        typed = dict(self._typed)
        if "experiment" in typed:
            typed["experiment"] = typed["experiment"]._replace(values=[experiment])
        chosen = [typed["experiment"].choice(experiment)] if "experiment" in typed else []
        hydra = self.composer.compose([*chosen, *self.hydra_overrides]).hydra
        wishes = self._wishes[experiment] = self._read_wishes(hydra)
        self.is_sweep |= wishes.multirun
        preset, _ = overrides.parse(wishes.params, self.composer)
        if wishes.output_dir:
            preset["output_dir"] = Axis("output_dir", [wishes.output_dir])
        if self._rerun:
            preset |= {key: Axis(key, [value]) for key, value in self._rerun.texts().items()}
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

    def _read_wishes(self, hydra: DictConfig) -> hydra_keys.Wishes:
        hydra_keys.serve(hydra, self._texts)
        try:
            return hydra_keys.wishes(hydra, multirun=self.is_sweep)
        except OmegaConfBaseException as error:
            raise unresolved(error) from None

    def _apply_wishes(self) -> None:
        """Set the environment variables before any class is imported. Workers inherit them."""
        first, *others = self._wishes.values()
        if any((each.environment, each.launcher) != (first.environment, first.launcher) for each in others):
            raise ConfigError(
                f"{self._typed['experiment'].text()} differ in hydra.job.env_set or hydra.launcher, which "
                "hold for the whole command. Run them one at a time."
            )
        os.environ.update(first.environment)

    def _check_sweepable(self, axis: Axis) -> None:
        text = axis.text(4)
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
            keys = self._template(grid, options).keys
            axes = [axis for key, axis in grid.items() if axis.group or self._applies(key, keys)]
            yield grid, [axis._replace(values=[options[axis.key]]) if axis.group else axis for axis in axes]

    def _applies(self, key: str, keys: Keys) -> bool:
        return keys.has_field(key) if key in self._unlisted else keys.lists(key)

    def _points(self) -> Iterator[tuple[Axes, dict[str, Any]]]:
        return ((grid, point) for grid, axes in self._narrowed() for point in _product(axes))

    def _choices(self, grid: Axes, point: dict[str, Any]) -> tuple[str, ...]:
        chosen = (axis.choice(point[key]) for key, axis in grid.items() if axis.group)
        return *self._suite, *chosen, *self.hydra_overrides

    def _template(self, grid: Axes, point: dict[str, Any]) -> Template:
        choices = self._choices(grid, point)
        if choices not in self._templates:
            composed = self.composer.compose(choices)
            if self._read_wishes(composed.hydra)[1:] != self._wishes[point.get("experiment")][1:]:
                raise ConfigError(
                    f"A file of {' '.join(choices)} sets keys of `hydra`, which hold for the whole command. "
                    "Move them to an experiment's file."
                )
            values: Any = OmegaConf.to_container(composed)
            del values["hydra"]
            if self._rerun:
                values = self._rerun.over(values, [key for key, axis in grid.items() if axis.group])
            self._check_sections(values, point)
            self._templates[choices] = Template(values, grid, composed.hydra, self._texts, self._moment)
        return self._templates[choices]

    def _check_sections(self, values: dict[str, Any], point: dict[str, Any]) -> None:
        for key in (*GROUPS, "schedule"):
            if not isinstance(values.get(key), dict):
                raise ConfigError(
                    f"A file says `{key}: {spell(values.get(key))}`, but that is a section. Choose an "
                    f"option in the file's defaults, as in `- override /{key}: NAME`."
                )
            if key in GROUPS and values[key].keys().isdisjoint(("name", TARGET)):
                raise ConfigError(
                    f"The file of {key}={point.get(key)} gives neither name nor {TARGET}. Add one."
                )

    def _check_keys(self) -> set[str]:
        """Refuse a key that no job uses, unless it is the experiment's and its option has been replaced.

        Returns the keys that no chosen option's file lists, but some option's class has.
        """
        offers: dict[str, tuple[Axis, list[Keys]]] = {}
        for grid, point in self._options():
            keys = self._template(grid, point).keys
            for key, axis in grid.items():
                replaced = key not in self._typed and key.partition(".")[0] in self._typed
                if not axis.group and (not replaced or keys.lists(key)):
                    offers.setdefault(key, (axis, []))[1].append(keys)
        unlisted = set()
        # Plain typos come first, since they need no class.
        for key in sorted(offers, key=lambda key: any(keys.may_have(key) for keys in offers[key][1])):
            axis, offered = offers[key]
            if not (takers := [keys for keys in offered if keys.lists(key)]):
                unlisted.add(key)
                takers = [keys for keys in offered if keys.has_field(key)]
            if not takers:
                raise ConfigError(offered[-1].refusal(key, axis.text(), self.composer))
            names = sorted({owner for keys in takers if (owner := keys.owner(key))})
            if len(names) > 1 and len({keys.declarer(key) for keys in takers}) > 1:
                raise ConfigError(
                    f"{key} is a setting of {' and of '.join(names)}. Say whose you mean, as in "
                    f"{key.replace('.', f'.{names[0]}.')}."
                )
        return unlisted

    def _check_effects(self, jobs: Sequence[Job]) -> None:
        """Refuse a typed key whose value no job would notice."""
        for key, reason in idle_keys(jobs[0].config):
            typed = self._typed.get(key)
            if typed and typed.values != [REMOVED] and all(key in dict(idle_keys(j.config)) for j in jobs):
                raise ConfigError(f"{typed.text()} would have no effect: {reason}")

    def _job(self, grid: Axes, point: dict[str, Any], *, check: bool) -> Job:
        template = self._template(grid, point)
        values = template.filled(point)
        self._stamp(values)
        if self._rerun:
            self._rerun.compare(values, self._typed)
        config = Config.parse(values)
        if check:
            from tandemrl.config import classes  # Only now, since it loads torch.

            config = classes.checked(config, given=point)
        swept = [
            key for key in point if len(grid[key].values) > 1 or (key == "experiment" and self._grids[1:])
        ]
        settings = config.settings()
        label = {key: spell(settings.get(key, point[key])) for key in swept if key != "seed"}
        given = {*point, *template.given}
        return Job(config, label | {"seed": str(config.seed)}, frozenset(given))

    def _stamp(self, values: dict[str, Any]) -> None:
        """Make the user's code and data part of the job's identity."""
        env, passive = values["env"], values["passive"]
        if "wrappers" in env:
            env["wrappers"] = [_wrapper(each) for each in as_list(env["wrappers"])]
        source, target = passive.get("dataset"), spell(env[TARGET]) if TARGET in env else None
        stamps = [
            (env, "module_hash", self._hash_module(spell(env.get("id")), target)),
            (passive, "dataset_hash", fingerprint(str(source)) if source else None),
        ]
        for key, section in code.targeted(values):
            stamps.append((section, CODE, self._hash_code(key, spell(section[TARGET]))))
        for section, key, digest in stamps:
            section.pop(key, None)  # A run's config.yaml has the one of its day.
            if digest:
                section[key] = digest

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


def _cannot_change_network(config: Config) -> bool:
    """Whether the passive algorithm implies a setting that the user's network does not have."""
    if TARGET not in config.of_learner("passive", "network"):
        return False
    from tandemrl.config import build  # Only now, since it loads torch.

    spec = build.learner(config, "passive")
    implied = (key.partition(".") for key in spec.algorithm.implied_settings)
    return any(part == "network" and name not in type(spec.network).model_fields for part, _, name in implied)


def _wrapper(typed: Any) -> dict[str, Any]:
    if isinstance(typed, dict) and TARGET not in typed:
        raise ConfigError(
            f"env.wrappers=[{spell(typed)}] names no class. Write it as [module.Class], or with arguments as "
            f"[{{{TARGET}:module.Class,size:4}}]."
        )
    return typed if isinstance(typed, dict) else {TARGET: typed}
