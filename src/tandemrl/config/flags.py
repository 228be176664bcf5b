"""Hydra's flags: each takes effect or is refused."""

import argparse
import sys
from typing import Any

import yaml
from hydra._internal.hydra import Hydra
from hydra._internal.utils import get_args_parser
from omegaconf import OmegaConf

from tandemrl.config.composer import Composer
from tandemrl.config.options import with_targets
from tandemrl.config.rerun import Migrate
from tandemrl.config.study import Study
from tandemrl.errors import ConfigError


class _Once(argparse.Action):
    def __call__(self, parser: Any, flags: argparse.Namespace, value: Any, flag: str | None = None) -> None:
        if (earlier := getattr(flags, self.dest)) not in (None, value):
            raise ConfigError(f"{flag} {value} would replace {flag} {earlier}. Give only one.")
        setattr(flags, self.dest, value)


def study_to_run(arguments: list[str], *, migrate: Migrate) -> Study | None:
    """The study that the arguments ask to train, or None once what they ask to see has been printed."""
    parser = get_args_parser()
    for action in parser._actions:
        if action.dest in ("config_dir", "config_path", "config_name", "cfg", "package"):
            action.__class__ = _Once
    flags = parser.parse_intermixed_args(arguments)
    _check(flags)
    composer = Composer(
        config_dir=flags.config_dir, config_path=flags.config_path, config_name=flags.config_name
    )
    hydra = Hydra("tandemrl", composer.loader)
    if flags.shell_completion:
        try:
            hydra.shell_completion(composer.name, flags.overrides)
        except (ValueError, KeyError) as error:
            raise ConfigError(f"--shell-completion: {error}. Try -sc install=bash.") from None
        return None
    if flags.help or flags.hydra_help:
        flags.overrides = []
        (hydra.app_help if flags.help else hydra.hydra_help)(composer.name, parser, flags)
        return None
    study = Study(composer, flags.overrides, multirun=flags.multirun, migrate=migrate)
    if study.is_sweep and flags.run:
        raise ConfigError("--run asks for one run, but this is a sweep. Remove --run.")
    if flags.multirun and "hydra.mode=RUN" in (text.lstrip("+") for text in study.hydra_overrides):
        raise ConfigError("hydra.mode=RUN asks for one run, and -m for a sweep. Remove one.")
    if flags.info:
        if flags.info in ("all", "config") and study.sets_values:
            raise ConfigError(
                f"--info {flags.info} shows the files' values, without typed ones. Use --cfg job, or "
                "--info defaults."
            )
        hydra.show_info(flags.info, composer.name, list(study.first_choices()))
    elif flags.cfg:
        _show(study, flags)
    else:
        return study
    return None


def _check(flags: argparse.Namespace) -> None:
    if flags.experimental_rerun:
        raise ConfigError(
            "--experimental-rerun is not needed. To continue a run, repeat its command with the same "
            "output_dir. To run it again, use --config-path RUN."
        )
    modes = [name for name in ("run", "cfg", "info", "shell_completion") if getattr(flags, name)]
    if len(modes) > 1:
        raise ConfigError(f"--{' and --'.join(modes).replace('_', '-')} ask for different things. Give one.")
    for name in ("resolve", "package"):
        if getattr(flags, name) and not (flags.cfg or flags.help):
            raise ConfigError(f"--{name} has an effect only on what --cfg prints. Add --cfg job.")


def _show(study: Study, flags: argparse.Namespace) -> None:
    """A job's values are always resolved. Hydra's own are with `--resolve`."""
    values: Any = with_targets(study.first_job().config.plain())
    if flags.cfg != "job":
        hydra = study.composer.compose(study.first_choices()).hydra
        own = {"hydra": OmegaConf.to_container(hydra, resolve=flags.resolve, enum_to_str=True)}
        values = own | values if flags.cfg == "all" else own
    if flags.package not in (None, "_global_"):
        for key in flags.package.split("."):
            if not isinstance(values, dict) or key not in values:
                raise ConfigError(
                    f"--package {flags.package} is not a section. Leave it out to see them all."
                )
            values = values[key]
    if study.is_sweep:
        print("# The sweep's first job.")
    if flags.cfg != "hydra" and isinstance(values, dict):
        print("# Steps, periods and capacities count agent steps. On Atari, an agent step is four frames.")
    text = yaml.safe_dump(values, sort_keys=False, allow_unicode=sys.stdout.encoding == "utf-8")
    print(text.removesuffix("...\n"), end="")
