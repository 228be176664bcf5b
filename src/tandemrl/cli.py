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

        return status(_parser("status", "Each job's state and progress.").parse_args(arguments[1:]).DIR)
    if arguments[:1] == ["report"]:
        parser = _parser("report", "Figures, tables and one page, in DIR/report/.")
        smooth = "iterations in the curves' moving mean; 1: none. Default: about a fiftieth of the run"
        parser.add_argument("--smooth", type=int, metavar="N", help=smooth)
        options = parser.parse_args(arguments[1:])
        from tandemrl.commands.report import report

        return report(options.DIR, smooth=options.smooth)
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


def _parser(command: str, description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"tandemrl {command}", description=description)
    parser.add_argument("DIR", type=lambda text: Path(text).expanduser(), help="a run's or a sweep's folder")
    return parser
