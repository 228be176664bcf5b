"""Commands to show to the user, ready to paste."""

import os
import shlex
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path

_OUTPUT_KEYS = ("output_dir", "hydra.run.dir", "hydra.sweep.dir")


def continue_command(arguments: Sequence[str], root: Path) -> str:
    kept = [each for each in arguments if each.lstrip("+").partition("=")[0] not in _OUTPUT_KEYS]
    return shlex.join([*program("tandemrl"), *kept, f"output_dir={root}"])


def report_command(root: Path) -> str:
    return shlex.join([*program("tandemrl"), "report", str(root)])


def tensorboard_command(root: Path) -> str:
    return shlex.join([*program("tensorboard"), "--logdir", str(root)])


def program(name: str) -> list[str]:
    """This installation's `name`, whether or not its virtual environment is active."""
    own = Path(sys.executable).with_name(name)
    if shutil.which(name) == str(own) or not own.exists():
        return [name]
    return [os.path.relpath(own) if own.is_relative_to(Path.cwd()) else str(own)]
