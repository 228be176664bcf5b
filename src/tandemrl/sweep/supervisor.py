"""What Hydra's launcher runs for each task. It passes the task to a worker process and survives its crash.

The worker is kept for the next task, since starting one takes seconds.
"""

import signal
import subprocess
import sys
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path

from omegaconf import DictConfig

from tandemrl.errors import BusyError
from tandemrl.runs.folder import RunFolder
from tandemrl.sweep.launch import Launch


class _Worker:
    def __init__(self, launch: Launch) -> None:
        self._pipe, far_end = Pipe()
        with far_end:
            command = [
                sys.executable,
                "-P",
                "-m",
                "tandemrl.sweep.worker",
                str(launch.path),
                str(far_end.fileno()),
            ]
            self._process = subprocess.Popen(command, pass_fds=[far_end.fileno()], stdin=subprocess.DEVNULL)

    def run(self, index: int, names: list[str]) -> bool:
        """Whether the worker lived to the end of these jobs of a task."""
        with suppress(EOFError, ConnectionError):
            self._pipe.send((index, names))
            return self._pipe.recv()
        return False

    def close(self) -> int:
        """The end of its pipe makes it save and exit."""
        self._pipe.close()
        return self._process.wait()


_idle: list[_Worker] = []


def supervise(path: Path, config: DictConfig) -> None:
    launch = Launch(path)
    if launch.order().kind != "machine":
        # submitit ignores SIGTERM. Leaving without a result lets Slurm requeue a pre-empted job.
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    batches = [list(launch.task(config.task))]
    while batches and not launch.stopped:
        names, worker = batches.pop(0), _idle.pop() if _idle else _Worker(launch)
        try:
            survived = worker.run(config.task, names)
        except BaseException:
            worker.close()
            raise
        if survived:
            _idle.append(worker)
        elif (code := worker.close()) and len(names) > 1:
            batches += [[name] for name in names]  # Run apart, only the one at fault will crash.
        elif code and not launch.stopped:
            _record_crash(RunFolder(launch.root / names[0]), code)


def _record_crash(folder: RunFolder, code: int) -> None:
    how = f"was killed ({signal.strsignal(-code)})" if code < 0 else f"exited with status {code}"
    with suppress(BusyError), folder.lock():
        if folder.status().state != "finished":
            folder.fail(
                f"Its process {how}, as happens when memory runs out. Repeat the command to continue."
            )
