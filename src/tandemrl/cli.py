"""The `tandemrl` command. Libraries are imported only once Ctrl-C is handled, and only where needed."""

import argparse
import os
import signal
import sys
from importlib import import_module
from pathlib import Path
from types import FrameType
from typing import Any

from tandemrl.errors import TandemError, describe


def main() -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    _open_closed_streams()
    try:
        sys.exit(_dispatch(sys.argv[1:]))
    except BrokenPipeError:  # As under `| head`.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except (TandemError, OSError) as error:
        if os.environ.get("HYDRA_FULL_ERROR") == "1":
            raise
        sys.exit(f"Error: {describe(error)}")
    except KeyboardInterrupt:
        sys.exit(130)


def _interrupt(number: int, frame: FrameType | None) -> None:
    """An import that is interrupted fails in any way, or not at all. Nothing needs saving yet, so leave."""
    while frame:
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            os._exit(130)
        frame = frame.f_back
    raise KeyboardInterrupt


def _open_closed_streams() -> None:
    """After `>&-`, the next file opened would be this process's output, and its children's."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, os.O_RDWR)  # The lowest free one, which is the closed one.
            os.set_inheritable(descriptor, True)
            stream = os.fdopen(descriptor, mode, errors="backslashreplace")
            setattr(sys, name, stream)
            setattr(sys, f"__{name}__", stream)


def _dispatch(arguments: list[str]) -> int:
    from tandemrl.config.overrides import COMMANDS

    if arguments and arguments[0] in COMMANDS:
        options = vars(_parser(arguments[0], COMMANDS[arguments[0]]).parse_args(arguments[1:]))
        return getattr(import_module(f"tandemrl.commands.{arguments[0]}"), arguments[0])(**options)
    if "--version" in arguments:
        from importlib.metadata import version

        print(f"tandemrl {version('tandemrl')}")
        return 0

    from tandemrl.config import flags

    study = flags.study_to_run(["--help"] if arguments == ["help"] else arguments, migrate=_migrate)
    if study is None:
        return 0

    from tandemrl.commands.train import train

    return train(study, arguments)


def _migrate(values: dict[str, Any], path: Path) -> dict[str, Any]:
    from tandemrl.runs import migrations
    from tandemrl.runs.folder import RunFolder

    in_run = path.name == "config.yaml" and path.with_name("run.json").exists()
    return migrations.settings(values, RunFolder(path.parent).provenance() if in_run else None)


def _parser(command: str, description: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(f"tandemrl {command}", description=description)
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
