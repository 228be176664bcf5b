"""One pair in the compiled loop, with its records and diagnostics."""

from collections.abc import Sequence

import numpy as np
import torch

from tandemrl.acting.collector import Collector
from tandemrl.errors import DivergenceError
from tandemrl.execution.cpu import loop as arrays
from tandemrl.execution.plan import Plan
from tandemrl.execution.stretches import Handover, InTurn, SecondCore
from tandemrl.kernels import loop
from tandemrl.replay import Batch, Replay, Transitions
from tandemrl.tandem import diagnostics
from tandemrl.tandem.diagnostics import Seen, Values
from tandemrl.tandem.learner import Learner
from tandemrl.tandem.pair import ActivePassivePair
from tandemrl.tandem.update import SHARED, Update

# A second core follows a stretch in this many pieces, each as soon as the active side has finished it.
_PIECES = 12


class CompiledPair:
    """One pair's active side and compiled followers. `stretch` holds their latest stretch."""

    def __init__(
        self,
        pair: ActivePassivePair,
        update: Update,
        room: loop.Stretch,
        names: Sequence[str],
        plan: Plan,
    ) -> None:
        self._pair, self._update, self.stretch, self._names = pair, update, room, names
        length = len(room.frames)
        sizes = {"length": length, "snapshots": length // diagnostics.PERIOD + 1}
        read = (name for step in update.passive for name in step.learner.spec.algorithm.active_outputs)
        self.kept = {arrays.KEPT[name] for name in read}
        shared = [0] if update.active_learns else []
        self.active = arrays.learner_arrays(pair.active, pair, shared, kept=self.kept, **sizes)
        self._followers = [
            (step, arrays.learner_arrays(step.learner, pair, [*map(names.index, step.batches)], **sizes))  # type: ignore[arg-type]
            for step in update.passive
            if step.name in plan.compiled
        ]
        self.seen: Seen = {}
        self._lane, self._pieces = InTurn(self._follow, 1), 1
        if plan.lane == "second core":
            self._lane, self._pieces = SecondCore(self._follow), _PIECES

    def run(self, start: int, stop: int, steps: np.ndarray, snapshot: np.ndarray) -> None:
        """Train from agent step `start` to `stop`, with updates at `steps`."""
        self.stretch = self.stretch._replace(steps=steps, snapshot=snapshot)
        player, size, first = arrays.player(self._pair), -(-len(steps) // self._pieces), 0
        while start < stop:
            last = min(first + size, len(steps))
            piece = loop.Piece(start, stop if last == len(steps) else int(steps[last - 1]), first, last)
            self._lead(player, piece)
            self._lane.hand_on(Handover(piece.stop, piece))
            start, first = piece.stop, last
        self._lane.catch_up()
        self._record(self._pair.active, self.active)
        for step, learner in self._followers:
            self._record(step.learner, learner)
        if (measured := np.flatnonzero(snapshot >= 0)).size:
            self._measure(measured)

    def close(self) -> None:
        self._lane.close()
        del self._lane  # It refers back to this, and would keep the replay alive.

    def _lead(self, player: loop.Player | None, piece: loop.Piece) -> None:
        """Without a `player`, the environment is played from Python."""
        pair, collector, replay, stretch = self._pair, self._pair.collector, self._pair.replay, self.stretch
        assert isinstance(collector, Collector) and isinstance(replay, Replay) and replay.ring
        if player:
            played, player.counters[:] = np.empty(piece.stop - piece.start, np.int64), collector.counters()
            loop.lead(player, replay.ring, self.active, stretch, piece, played)
            pair.step = piece.stop
            collector.take_over(player.counters.tolist(), played)
            return
        for update, step in enumerate(stretch.steps[piece.first : piece.last].tolist(), piece.first):
            before = pair.step
            pair.play(step - before)
            loop.draw_and_learn(replay.ring, replay.count, self.active, stretch, update, before)
        before = pair.step
        pair.play(piece.stop - before)
        loop.sync_target(self.active, before, piece.stop)

    def _follow(self, handovers: Sequence[Handover]) -> None:
        for handover in handovers:
            for _, learner in self._followers:
                loop.follow(learner, self.active.outputs, self.stretch, handover.batches)

    def _record(self, learner: Learner, compiled: loop.Learner) -> None:
        steps = self.stretch.steps
        losses = compiled.losses[: len(steps)]
        learner.updates += len(steps) * len(compiled.samples)
        if not np.isfinite(losses).all():
            step = int(steps[np.isfinite(losses).all((1, 2)).argmin()])
            if learner is self._pair.active:
                raise DivergenceError(learner="active", step=step, seed=self._pair.seed)
            learner.record.diverge(step)
        if losses.size:
            learner.record.add("loss", *losses.reshape(-1, 2).T)

    def _measure(self, measured: np.ndarray) -> None:
        """The diagnostics of all these updates at once, from the weights that each learner had then."""

        def values(learner: Learner, compiled: loop.Learner, batch: Batch) -> Values:
            weights = torch.from_numpy(compiled.snapshots[: len(measured)])
            q = learner.passes.with_weights(batch.observation, weights)
            return Values.of(q, learner.policy.scores(q))

        update, self.seen = self._update, {}
        for name in {SHARED, *(step.batches[0] for step in update.passive)}:
            index = self._names.index(name)
            parts = (
                torch.from_numpy(each[measured, index]) for each in (self.stretch.frames, self.stretch.table)
            )
            batch = update.batch(Transitions(*parts))
            self.seen[name] = batch, values(update.active, self.active, batch)
        diagnostics.add(update.active, *self.seen[SHARED])
        for step, compiled in self._followers:
            batch, active = self.seen[step.batches[0]]
            diagnostics.add(step.learner, batch, values(step.learner, compiled, batch), active)
