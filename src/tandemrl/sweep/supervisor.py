"""Passing tasks to worker processes, and surviving their crashes.

On this machine, threads of the command do that. Under submitit, each job's own process does.
"""

import signal
import subprocess
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path

from omegaconf import DictConfig

from tandemrl.errors import BusyError
from tandemrl.runs.folder import RunFolder
from tandemrl.runs.signals import STOP_SIGNALS
from tandemrl.sweep.launch import Launch, Report
from tandemrl.utils.held import LostFolderError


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
            # The worker inherits this, so that signals wait until it can handle them.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
            self._process = subprocess.Popen(command, pass_fds=[far_end.fileno()], stdin=subprocess.DEVNULL)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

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


def start_on_this_machine(launch: Launch) -> list[threading.Thread]:
    """A thread for each worker, which ends when no task is left."""
    order = launch.order()
    tasks = iter(range(order.tasks))
    threads = [
        threading.Thread(target=_serve, args=(launch, tasks), daemon=True) for _ in range(order.workers)
    ]
    for thread in threads:
        thread.start()
    return threads


def supervise(path: Path, config: DictConfig) -> None:
    """What submitit runs for each task."""
    # submitit ignores SIGTERM. Leaving without a result lets Slurm requeue a pre-empted job.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    _serve(Launch(path), [config.task])


def _serve(launch: Launch, tasks: Iterable[int]) -> None:
    """One worker takes task after task, since starting one takes seconds. A new one follows a crash."""
    worker: _Worker | None = None
    try:
        for index in tasks:
            batches = [list(launch.task(index))]
            while batches and not launch.stopped:
                names, worker = batches.pop(0), worker or _Worker(launch)
                if worker.run(index, names):
                    continue
                code, worker = worker.close(), None
                if code and len(names) > 1:
                    batches += [[name] for name in names]  # Run apart, only the one at fault will crash.
                elif code and not launch.stopped:
                    _record_crash(launch, names[0], code)
    except LostFolderError:
        pass  # The command says so.
    finally:
        if worker:
            worker.close()


def _record_crash(launch: Launch, name: str, code: int) -> None:
    how = f"was killed ({signal.strsignal(-code)})" if code < 0 else f"exited with status {code}"
    note = f"Its process {how}, as happens when memory runs out. Repeat the command to continue."
    folder = RunFolder(launch.root / name)
    with suppress(BusyError, LostFolderError), folder.lock(in_sweep=True):
        if folder.status().complete:  # Its extension never started.
            launch.report(name, Report(refusal=note))
        else:
            folder.fail(note)
