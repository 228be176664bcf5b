"""The `tandemrl` command."""

import argparse
import sys
from importlib.metadata import version
from pathlib import Path

import hydra
import yaml
from hydra._internal.utils import get_args_parser

from tandemrl.config.composer import CONF, Composer
from tandemrl.errors import ConfigError, TandemError, describe


def main() -> None:
    try:
        sys.exit(_dispatch(sys.argv[1:]))
    except (TandemError, OSError) as error:
        sys.exit(f"Error: {describe(error)}")
    except KeyboardInterrupt:
        sys.exit(130)


def _dispatch(arguments: list[str]) -> int:
    """Each branch imports only what it needs, so that help and mistakes are answered at once."""
    if arguments[:1] == ["status"]:
        from tandemrl.commands.status import status

        parser = argparse.ArgumentParser("tandemrl status", description="Each job's state and progress.")
        parser.add_argument("DIR", type=Path, help="the output_dir of a run or a sweep")
        return status(parser.parse_args(arguments[1:]).DIR.expanduser())
    if arguments == ["help"]:
        sys.argv[1:] = arguments = ["--help"]
    if arguments == ["--version"]:
        print(f"tandemrl {version('tandemrl')}")
        return 0
    flags = get_args_parser().parse_intermixed_args(arguments)
    if flags.experimental_rerun:
        raise ConfigError("--experimental-rerun is not needed: repeat the command with the same output_dir.")
    if (
        flags.help
        or flags.hydra_help
        or flags.info
        or flags.shell_completion
        or flags.cfg in ("hydra", "all")
    ):
        hydra.main(str(CONF), "config", version_base="1.3")(_dispatch)()
        return 0

    from tandemrl.config.study import Study

    composer = Composer(
        config_dir=flags.config_dir, config_path=flags.config_path, config_name=flags.config_name
    )
    study = Study(composer, flags.overrides, multirun=flags.multirun)
    if flags.cfg:
        values = study.first_job().config.plain()
        for key in flags.package.split(".") if flags.package else ():
            if not isinstance(values, dict) or key not in values:
                raise ConfigError(
                    f"--package {flags.package} is not a section. Leave it out to see them all."
                )
            values = values[key]
        print("# The sweep's first job.\n" * study.is_sweep + yaml.safe_dump(values, sort_keys=False), end="")
        return 0

    from tandemrl.commands.train import train

    return train(study, arguments)
