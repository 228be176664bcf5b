"""Hydra's own settings: each takes effect or is refused.

tandemrl expands sweeps and makes run folders itself, so much of what Hydra does around a job does not happen.
"""

from typing import Any, NamedTuple

from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from tandemrl.config.schema import spell
from tandemrl.errors import ConfigError

_FOLDERS = "jobs name their own folders. Use output_dir"
_LOGGING = "messages go to the terminal, and results to the run's folder. Remove it"
_SWEEPER = "tandemrl expands and groups a sweep's jobs itself. List the values, as in -m seed=0,1"
# Keys below `hydra` that must keep one of these values, and why.
_FIXED: dict[str, tuple[tuple[Any, ...], str]] = {
    "sweep.subdir": ((".",), _FOLDERS),
    "job.chdir": ((None, False), _FOLDERS),
    "output_subdir": (
        (None,),
        "a run's folder holds its config.yaml, and its command in run.json. Remove it",
    ),
    "verbose": ((False,), _LOGGING),
    "job_logging.root": ((None,), _LOGGING),
    "hydra_logging.root": ((None,), _LOGGING),
    "callbacks": (({},), "Hydra's callbacks are not called. Use callbacks= instead"),
    "env": (({},), "nothing reads it. Use hydra.job.env_set"),
    "sweeper._target_": (("hydra._internal.core_plugins.basic_sweeper.BasicSweeper",), _SWEEPER),
    "sweeper.max_batch_size": ((None,), "all jobs are launched together. Use hydra.launcher.n_jobs"),
}
# The other keys that can be typed.
_EFFECTIVE = (
    "mode",
    "launcher",
    "sweeper.params",
    "job.name",
    "job.env_set",
    "job.env_copy",
    "job.config.override_dirname",
)
_GROUPS = {
    "hydra/sweeper": ("basic", _SWEEPER),
    "hydra/job_logging": ("none", _LOGGING),
    "hydra/hydra_logging": ("none", _LOGGING),
    "hydra/output": ("default", _FOLDERS),
    "hydra/help": ("tandemrl", "it only words --help. Remove it"),
    "hydra/hydra_help": ("default", "it only words --hydra-help. Remove it"),
}
_LAUNCHERS = ("BasicLauncher", "SlurmLauncher", "LocalLauncher")
_DEFAULT_RUN_DIR = "outputs/${now:%Y-%m-%d}/${now:%H-%M-%S}"


class Wishes(NamedTuple):
    """What Hydra's settings ask of the whole command."""

    multirun: bool
    params: list[str]
    environment: dict[str, str]
    output_dir: str | None
    # An override that stands for the launcher's settings, if they are not the default ones.
    launcher: str | None


def check_typed(text: str) -> None:
    """Refuse an override of Hydra's that nothing would read. `wishes` then checks the values."""
    key, _, value = text.lstrip("+~").partition("=")
    if key in _GROUPS and value != _GROUPS[key][0]:
        raise ConfigError(f"{text} is not supported: {_GROUPS[key][1]}.")
    if key == "hydra.searchpath":
        raise ConfigError(f"{text} is not supported. Name the folder with --config-dir.")
    if key.startswith("hydra.") and not f"{key}.".startswith(
        tuple(f"hydra.{each}." for each in (*_EFFECTIVE, *_FIXED))
    ):
        raise ConfigError(f"{text} would have no effect: tandemrl does not read {key}. Remove it.")


def wishes(hydra: DictConfig, *, multirun: bool) -> Wishes:
    """Refuses a value that would be ignored, whether it was typed or comes from a file."""
    values: Any = OmegaConf.to_container(hydra)
    for key, (allowed, reason) in _FIXED.items():
        section, _, leaf = key.rpartition(".")
        if (value := (values[section] if section else values).get(leaf)) not in allowed:
            raise ConfigError(f"hydra.{key}={spell(value)} is not supported: {reason}.")
    multirun |= hydra.mode == RunMode.MULTIRUN
    params = [f"{key}={each}" for key, each in (hydra.sweeper.get("params") or {}).items()]
    if params and not multirun:
        raise ConfigError(
            f"hydra.sweeper.params ({' '.join(params)}) has no effect on a single run. Add -m, or "
            "`mode: MULTIRUN` beside `sweeper:` in the file."
        )
    folders = {"run": values["run"]["dir"], "sweep": values["sweep"]["dir"]}
    named = {kind: folder for kind, folder in folders.items() if folder not in (_DEFAULT_RUN_DIR, ".")}
    return Wishes(
        multirun=multirun,
        params=params,
        environment={name: str(value) for name, value in hydra.job.env_set.items()},
        output_dir=named.get("sweep" if multirun else "run", next(iter(named.values()), None)),
        launcher=_launcher(
            values["launcher"] if "launcher" in hydra else {}, hydra.runtime.choices.get("hydra/launcher")
        ),
    )


def _launcher(values: dict[str, Any], option: str | None) -> str | None:
    choice = f"hydra/launcher={option}"
    if str(values.get("_target_")).rpartition(".")[2] in _LAUNCHERS:
        return choice
    if not values or "_target_" in values:
        raise ConfigError(f"{choice} is not supported. Choose from: local, basic, slurm, submitit_local.")
    for key in values.keys() - {"n_jobs"}:
        raise ConfigError(
            f"hydra.launcher.{key}={spell(values[key])} is not supported: on one machine, only "
            "hydra.launcher.n_jobs is read. Remove it."
        )
    count = values.get("n_jobs")
    if type(count) is not int or (count < 1 and count != -1):
        raise ConfigError(
            f"hydra.launcher.n_jobs={spell(count)} is not valid. Give 1 or more, or -1 for all cores."
        )
    return None if count == -1 else f"hydra.launcher.n_jobs={count}"


def serve(hydra: DictConfig, typed: list[str]) -> None:
    """Let `${hydra:...}` read these settings, as it does in a job that Hydra runs."""

    def look_up(path: str) -> Any:
        if path == "job.override_dirname":
            rule = hydra.job.config.override_dirname
            left_out = (*rule.exclude_keys, "output_dir", "hydra.run.dir", "hydra.sweep.dir")
            kept = sorted(text for text in typed if text.lstrip("+~").partition("=")[0] not in left_out)
            return rule.item_sep.join(kept).replace("=", rule.kv_sep)
        if path == "overrides.task":
            return [text for text in typed if not text.lstrip("+~").startswith("hydra")]
        if path in ("job.num", "job.id", "runtime.output_dir"):
            raise ValueError(f"a job is known by its settings, so they cannot depend on hydra.{path}")
        if (value := OmegaConf.select(hydra, path, default=...)) is ...:
            raise ValueError(f"Hydra has no {path}")
        return value

    OmegaConf.register_new_resolver("hydra", look_up, replace=True)
