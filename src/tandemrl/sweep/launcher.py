"""The process that hands a launch's tasks to Hydra's launcher. The command stays free to watch and stop."""

import os
import signal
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
    if order.kind == "machine":
        # Inherited by joblib's processes. The command and the workers handle these signals.
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGUSR2):
            signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_outlive_command, args=(launch, order.kind), daemon=True).start()
    composer = Composer(**order.composer)
    config = composer.compose(order.overrides)
    config.hydra.sweep.dir = str(launch.path)
    if "n_jobs" in config.hydra.launcher:
        config.hydra.launcher.n_jobs = order.workers
        config.hydra.launcher.batch_size = "1"
    launcher = Plugins.instance().instantiate_launcher(
        config=config,
        hydra_context=HydraContext(config_loader=composer.loader, callbacks=Callbacks(config)),
        task_function=partial(supervise, launch.path),
    )
    for result in launcher.launch([[f"+task={index}"] for index in range(order.tasks)], 0):
        result.return_value  # noqa: B018  Raises what the task raised.


def _outlive_command(launch: Launch, kind: str) -> None:
    """Standard input ends when the command dies. Its work on this machine stops; a cluster's goes on."""
    os.read(0, 1)
    if kind != "machine":
        os._exit(0)
    launch.stop()


if __name__ == "__main__":
    try:
        main(Launch(Path(sys.argv[1])))
    except Exception as error:
        sys.exit(f"The launcher failed. {describe(error)}")
