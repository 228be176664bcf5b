"""Actors on Dask workers.

They play in rounds of `refresh` rows, each on one set of weights. While the learner uses one round, the
workers play the next and then wait, so at most two rounds are ever in memory.
"""

from __future__ import annotations

import logging
import secrets
import time
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from distributed import Client, Future, KilledWorker

from tandemrl.acting.actors import remote
from tandemrl.acting.actors.connection import connect
from tandemrl.acting.actors.group import ActorRow, ActorSpec, steps_in
from tandemrl.acting.actors.pool import ActorPool, RecurrentStates
from tandemrl.acting.actors.remote import Request, Rollout
from tandemrl.errors import TandemError, warn_once
from tandemrl.replay import SequenceReplay
from tandemrl.settings import DaskSettings

if TYPE_CHECKING:
    from tandemrl.tandem.learner import Learner
    from tandemrl.tandem.record import Record

log = logging.getLogger(__name__)

# The trainer gets a chance to save or stop this often.
_PATIENCE_SECONDS = 0.2
_MOST_ATTEMPTS, _RESTART_SECONDS = 5, 300


class DaskPool(ActorPool):
    def __init__(
        self, spec: ActorSpec, replay: SequenceReplay, record: Record, settings: DaskSettings
    ) -> None:
        super().__init__(spec, replay, record)
        self._settings, self._opened = settings, ExitStack()
        edges = [spec.actors * index // settings.workers for index in range(settings.workers + 1)]
        self._groups = list(map(range, edges, edges[1:]))
        self.client: Client | None = None
        self._learners: list[Learner] = []

    def _next_row(
        self, recurrent_states: RecurrentStates, epsilon: Callable[[int], float]
    ) -> ActorRow | None:
        if not self.client:
            self._learners, self._run, self._rows = (
                list(recurrent_states),
                secrets.token_hex(8),
                iter(list[ActorRow]()),
            )
            self._homes: dict[range, str] = {}
            self._last_seen = time.monotonic()
            self._first_row, self.client = (
                self.replay.count,
                self._opened.enter_context(connect(self._settings)),
            )
            self._publish(self._first_row, epsilon(self.steps))
        if (row := next(self._rows, None)) is None and self._gather():
            rollouts = [self._arrived[members] for members in self._groups]
            steps = sum(steps_in(each.table) for each in rollouts)
            self._record.tally("actor_steps_per_s", steps, max(each.seconds for each in rollouts))
            self._rows, self._version = remote.unpacked(rollouts, self.replay.space), self._published
            self._publish(self._start + self._settings.refresh, epsilon(self.steps + steps))
            self._submit()
            row = next(self._rows)
        if row:
            self._record.tally("weight_staleness", self.updates - self._version, 1)
        return row

    def _publish(self, start: int, epsilon: float) -> None:
        """Fix what the round from row `start` is played with."""
        self._weights = [each.tensors["online"].to("cpu", copy=True).numpy() for each in self._learners]
        self._start, self._epsilon, self._published = start, epsilon, self.updates
        self._futures: dict[range, Future] = {}
        self._arrived: dict[range, Rollout] = {}
        self._attempts: Counter[range] = Counter()

    def _submit(self) -> None:
        """Hand out the groups that are neither done nor at work."""
        assert self.client
        idle = [each for each in self._groups if each not in self._arrived and each not in self._futures]
        if not idle or not self._settle(list(self.client.nthreads())):
            return
        try:
            (weights,) = self.client.scatter([self._weights], hash=False)
        except OSError:  # The worker that was to hold them has just died.
            for members in idle:
                self._lose(members)
            return
        learners = [partial(self.remote_learner, each.spec, each.space) for each in self._learners]
        for members in idle:
            home, rows = self._homes[members], self._settings.refresh
            keep = [other for other, place in self._homes.items() if place == home]
            request = Request(
                self._run + home,  # Workers may share a process.
                self.spec,
                learners,
                members,
                self._start,
                rows,
                self._epsilon,
                keep,
            )
            self._futures[members] = self.client.submit(
                _Task(request), weights, key=f"actors-{secrets.token_hex(8)}", workers=[home]
            )

    def _settle(self, workers: Sequence[str]) -> bool:
        """Give each group a worker: its last one, unless it is idle and that has gone or is overloaded."""
        if not workers:
            if self._settings.address:
                warn_once(f"Waiting for a worker to join {self._settings.address}.")
            elif time.monotonic() > self._last_seen + _RESTART_SECONDS:
                raise TandemError(
                    "The Dask workers have died, and none restarts. Repeat the command to continue."
                )
            return False
        self._last_seen = time.monotonic()
        homes = {members: self._homes[members] for members in self._futures}
        load = Counter(homes.values())
        for members, home in self._homes.items():
            if (
                members not in homes
                and home in workers
                and load[home] < -(-len(self._groups) // len(workers))
            ):
                homes[members] = home
                load[home] += 1
        for members in (each for each in self._groups if each not in homes):
            homes[members] = home = min(workers, key=load.__getitem__)
            load[home] += 1
        self._homes = homes
        return True

    def _gather(self) -> bool:
        """Wait a little. Whether the whole round has arrived."""
        assert self.client
        deadline = time.monotonic() + _PATIENCE_SECONDS
        self._submit()
        while len(self._arrived) < len(self._groups):
            for members in [members for members, future in self._futures.items() if future.done()]:
                self._receive(members)
            if time.monotonic() > deadline:
                workers = self.client.nthreads()
                for members in [each for each in self._futures if self._homes[each] not in workers]:
                    self._lose(members)
                return False
            time.sleep(0.005)
        return True

    def _receive(self, members: range) -> None:
        try:
            # A worker that dies now would never deliver it.
            rollout = self._arrived[members] = self._futures[members].result(timeout=120)
        except (KilledWorker, CancelledError, TimeoutError):
            self._lose(members)
            return
        del self._futures[members]
        if rollout.is_new and self._start > self._first_row:
            log.warning("Actors %d to %d were replaced, and start new episodes.", members[0], members[-1])

    def _lose(self, members: range) -> None:
        self._futures.pop(members, None)
        self._attempts[members] += 1
        if self._attempts[members] >= _MOST_ATTEMPTS:
            raise TandemError(
                f"Actors {members[0]} to {members[-1]} lost their worker {_MOST_ATTEMPTS} times in a row. "
                "Look at the workers' logs and memory, and repeat the command to continue."
            )

    def pause(self) -> None:
        """The round in play is dropped, so the actors start new episodes if the run goes on."""
        client, self.client, self._learners = self.client, None, []
        if client and self._settings.address:
            with suppress(Exception):  # The cluster may be gone.
                homes = set(self._homes.values()) & client.nthreads().keys()
                farewells = [
                    client.submit(remote.forget, self._run + home, [], workers=[home], pure=False)
                    for home in homes
                ]
                for farewell in farewells:
                    farewell.result(timeout=30)
        self._futures, self._arrived = {}, {}
        self._opened.close()


class _Task:
    """Keeps Dask from searching a request for tasks of its own."""

    def __init__(self, request: Request) -> None:
        self._request = request

    def __call__(self, weights: list[np.ndarray]) -> Rollout:
        return remote.play(self._request, weights)
