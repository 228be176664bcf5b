"""The process that trains a sweep's jobs, one task after another, for as long as its pipe is open."""

import fcntl
import itertools
import os
import resource
import signal
import sys
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

from tandemrl.config.schema import Config
from tandemrl.runs.folder import RunFolder, try_lock
from tandemrl.runs.placement import Placed
from tandemrl.runs.signals import STOP_SIGNALS, StopSignals
from tandemrl.sweep.launch import Launch, Report
from tandemrl.utils.held import LostFolderError


def main(launch: Launch, pipe: Connection) -> None:
    signals = StopSignals()
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    # Each locked folder takes two descriptors, which for a large task exceeds some systems' default.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 1024)), hard))
    order = launch.order()
    sys.path[:0] = [entry for entry in order.import_path if entry not in sys.path]
    from tandemrl.sweep.runner import Runner  # Slow, so after the signals are taken care of.

    device = f"cuda:{take_slot(launch.path) % order.gpus}" if order.gpus > 1 else None

    def should_stop() -> bool:
        # Nothing is sent during a task, so a pipe that can be read has been closed.
        return signals.received is not None or launch.stopped or pipe.poll()

    with suppress(EOFError, ConnectionError):
        while True:
            index, names = pipe.recv()
            if launch.stopped:
                return
            task = launch.task(index)
            jobs = [Placed(Config.parse(task[name]), RunFolder(launch.root / name)) for name in names]
            runner = Runner(
                command=order.command, should_stop=should_stop, device=device, spare_core=order.spare_cores
            )
            runner.run(jobs)
            for name, job in zip(names, jobs, strict=True):
                moved = None if (launch.root / name).exists() else job.folder.path
                if moved or job in runner.refusals:
                    launch.report(name, Report(path=moved, refusal=runner.refusals.get(job, "")))
            if should_stop():
                return
            pipe.send(True)


def take_slot(folder: Path) -> int:
    """The lowest number that no living worker of this launch has. It is held until the process ends."""
    for slot in itertools.count():
        descriptor = os.open(folder / f"slot-{slot}", os.O_WRONLY | os.O_CREAT)
        if try_lock(descriptor, fcntl.LOCK_EX):
            break
        os.close(descriptor)
    return slot


if __name__ == "__main__":
    with suppress(KeyboardInterrupt, LostFolderError):
        main(Launch(Path(sys.argv[1])), Connection(int(sys.argv[2])))
