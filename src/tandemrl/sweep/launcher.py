"""The process that hands a launch's tasks to Hydra's submitit launcher, which blocks until they end."""

import os
import sys
import threading
from functools import partial
from pathlib import Path

from hydra._internal.callbacks import Callbacks
from hydra.core.plugins import Plugins
from hydra.types import HydraContext

from tandemrl.config.composer import Composer
from tandemrl.errors import describe
from tandemrl.sweep.launch import Launch
from tandemrl.sweep.supervisor import supervise


def main(launch: Launch) -> None:
    order = launch.order()
    threading.Thread(target=_end_with_command, daemon=True).start()
    composer = Composer(**order.composer)
    config = composer.compose(order.overrides)
    config.hydra.sweep.dir = str(launch.path)
    launcher = Plugins.instance().instantiate_launcher(
        config=config,
        hydra_context=HydraContext(config_loader=composer.loader, callbacks=Callbacks(config)),
        task_function=partial(supervise, launch.path),
    )
    for result in launcher.launch([[f"+task={index}"] for index in range(order.tasks)], 0):
        result.return_value  # noqa: B018  Raises what the task raised.


def _end_with_command() -> None:
    """Standard input ends when the command dies. What has been submitted goes on."""
    os.read(0, 1)
    os._exit(0)


if __name__ == "__main__":
    try:
        main(Launch(Path(sys.argv[1])))
    except Exception as error:
        sys.exit(f"The launcher failed. {describe(error)}")
