"""The `tandemrl` command."""

import argparse
import os
import sys
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import hydra
import yaml
from hydra._internal.utils import get_args_parser

from tandemrl.config.composer import CONF, Composer
from tandemrl.config.overrides import COMMANDS
from tandemrl.errors import ConfigError, TandemError, describe


def main() -> None:
    try:
        sys.exit(_dispatch(sys.argv[1:]))
    except BrokenPipeError:  # As under `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (TandemError, OSError) as error:
        sys.exit(f"Error: {describe(error)}")
    except KeyboardInterrupt:
        sys.exit(130)


def _dispatch(arguments: list[str]) -> int:
    """Each branch imports only what it needs, so that help and mistakes are answered at once."""
    if arguments and arguments[0] in COMMANDS:
        options = vars(_parser(arguments[0]).parse_args(arguments[1:]))
        return getattr(import_module(f"tandemrl.commands.{arguments[0]}"), arguments[0])(**options)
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
        print(
            "# The sweep's first job.\n" * study.is_sweep
            + yaml.safe_dump(values, sort_keys=False, allow_unicode=True),
            end="",
        )
        return 0

    from tandemrl.commands.train import train

    return train(study, arguments)


def _parser(command: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"tandemrl {command}", description=COMMANDS[command])
    add = parser.add_argument
    if command in ("status", "report"):
        add("root", metavar="DIR", type=_path, help="a run's or a sweep's folder")
    else:
        add("root", metavar="RUN", type=_path, help="a run's folder")
        add("--config-dir", metavar="DIR", help="where the run's own code lies, which may then be imported")
    if command == "report":
        smooth = "iterations in the curves' moving mean; 1: none. Default: about a fiftieth of the run"
        add("--smooth", type=count, metavar="N", help=smooth)
    if command == "evaluate":
        add("--agent", type=str.lower, choices=("active", "passive", "both"), default="both")
        add("--epsilon", type=float, metavar="P", help="default: the run's epsilon.eval")
        add("--episodes", type=count, metavar="N", default=30, help="for each agent; default: 30")
        add("--seed", type=count, metavar="N", help="of the episodes; default: the run's")
        add("--video", dest="film", type=_path, metavar="FILE", help="the first episode, as .gif or .webp")
    if command == "export":
        add("--to", type=_path, metavar="DIR", help="the dataset's folder; default: RUN/minari/replay-v0")
    return parser


def _path(text: str) -> Path:
    return Path(text).expanduser()


def count(text: str) -> int:
    """`1e3` is one too. argparse shows this function's name in its message."""
    if not float(text).is_integer():
        raise ValueError(text)
    return int(float(text))
