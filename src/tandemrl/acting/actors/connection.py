"""Starting a Dask cluster on this machine, or joining one that the user names."""

import logging
import signal
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from multiprocessing import resource_tracker

import dask.config
from distributed import Client, LocalCluster

from tandemrl.errors import ConfigError
from tandemrl.settings import DaskSettings


@contextmanager
def connect(settings: DaskSettings) -> Iterator[Client]:
    with ExitStack() as stack:
        place = settings.address or stack.enter_context(_local(settings.workers))
        try:
            client = Client(place, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise ConfigError(
                f"collector.address={settings.address} cannot be reached ({error}). Name a running Dask "
                "scheduler, or leave it out to start one here."
            ) from None
        yield stack.enter_context(client)


@contextmanager
def _local(workers: int) -> Iterator[LocalCluster]:
    """On loopback only, and behind throw-away TLS credentials: whoever reaches a scheduler can run code."""
    with tempfile.TemporaryDirectory() as scratch, dask.config.set({"temporary-directory": scratch}):
        # Ctrl-C is for the learner, which then closes the workers. They inherit this mask.
        resource_tracker.ensure_running()  # Starting it later would clear the mask.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
        try:
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                processes=True,
                host="127.0.0.1",
                dashboard_address=None,
                security=True,
                memory_limit=None,
                silence_logs=logging.CRITICAL,
            )
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        with cluster:
            yield cluster
