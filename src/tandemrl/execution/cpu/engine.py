"""The steps of one phase, with the active side in the compiled loop, a stretch to a call."""

import time
from collections.abc import Callable, Collection, Sequence

import numpy as np
import torch

from tandemrl.execution import stretches
from tandemrl.execution.cpu import loop as arrays
from tandemrl.execution.cpu.compiled_pair import CompiledPair
from tandemrl.execution.cpu.followers import TorchFollowers
from tandemrl.execution.plan import Plan
from tandemrl.replay import Transitions
from tandemrl.tandem import diagnostics
from tandemrl.tandem.pair import ActivePassivePair
from tandemrl.tandem.update import Draw

# Stretches grow until they take about this long, so that a run can stop at once however slow its steps are.
_SECONDS = 0.1
_WARMUP_STEPS = 64


class CompiledEngine:
    """Runs `pairs` in lockstep by the `plan`, without the passive learners that have `ended`.

    Followers whose rule has a kernel consume each stretch in one call too. The others take it update by
    update, through the same `Update` as in any other run.
    """

    def __init__(self, pairs: Sequence[ActivePassivePair], plan: Plan, ended: Collection[str] = ()) -> None:
        self._pairs, self.phase, self.ended = pairs, pairs[0].phase, ended
        updates = [pair.make_update(without=ended) for pair in pairs]
        self._names = list(arrays.draws(pairs[0], ended))
        in_torch = {step.name for step in updates[0].passive} - {*plan.compiled}
        self._in_torch = TorchFollowers(pairs, updates, in_torch) if in_torch else None
        self._updates, self._plan, one = updates, plan, arrays.stretch(pairs[0], ended, 1)
        room = stretches.COMPILED_BYTES // (len(pairs) if in_torch else 1)
        fitting = room // (one.frames.nbytes + one.table.nbytes)
        # In updates: what there is room for, and what the next stretch may take.
        self._longest, self._length = max(1, min(fitting, stretches.LONGEST_COMPILED_STRETCH)), 1
        self._seeds: list[CompiledPair] = []

    def run(self, until: int, *, measure_from: int | None, interrupted: Callable[[], bool]) -> None:
        """Train up to agent step `until`. Diagnostics count updates from `measure_from`, unless None."""
        lead, period = self._pairs[0], self._pairs[0].update_period
        resets = {learner.spec.reset_period for learner in lead.learners.values()} - {0}
        while lead.step < until and not interrupted():
            for pair in self._pairs:
                pair.reset_weights()
            start = lead.step
            warmup = lead.replay_settings.warmup  # Until then there are no updates to size a stretch by.
            ends = [until, max(start + self._length * period, min(start + _WARMUP_STEPS, warmup - 1))]
            ends += [start + each - start % each for each in resets]
            unspilled = (pair.replay.spill_at - pair.replay.count for pair in self._pairs)
            ends += [start + each for each in unspilled if each > 0]
            stop, first = min(ends), max(start + 1, warmup)
            steps = np.arange(first + -first % period, stop + 1, period)
            due = np.zeros(len(steps), bool)
            if measure_from is not None:
                due = (steps - measure_from) // period % diagnostics.PERIOD == 0
            began = time.perf_counter()
            self._run_stretch(start, stop, steps, due)
            if (seconds := time.perf_counter() - began) > 2 * _SECONDS:
                self._length = max(1, self._length // 2)
            elif seconds < _SECONDS / 2 and len(steps) == self._length:
                self._length = min(2 * self._length, self._longest)

    def _run_stretch(self, start: int, stop: int, steps: np.ndarray, due: np.ndarray) -> None:
        if not self._seeds:
            self._start()
        snapshot = np.where(due, due.cumsum() - 1, -1)
        for seed in self._seeds:
            seed.run(start, stop, steps, snapshot)
        if self._in_torch:
            self._in_torch.follow(self._seeds, self._names, start, stop)

    def _start(self) -> None:
        """Stacking moves the learners' tensors, so it comes before the loop is told where they lie."""
        room = arrays.stretch(self._pairs[0], self.ended, self._longest)
        if self._in_torch and self._plan.stacked:
            example = Transitions(torch.from_numpy(room.frames[0, 0]), torch.from_numpy(room.table[0, 0]))
            self._in_torch.stack(Draw(1, dict.fromkeys(self._names, example)))
        for pair, update in zip(self._pairs, self._updates, strict=True):
            own = arrays.stretch(pair, self.ended, self._longest if self._in_torch else 0)
            if not self._in_torch:  # One seed's batches are done with before the next one's are drawn.
                own = own._replace(frames=room.frames, table=room.table)
            self._seeds.append(CompiledPair(pair, update, own, self._names, self._plan))

    def catch_up(self) -> None:
        """Followers are level with the active side between stretches."""

    def settle(self) -> None:
        if self._in_torch:
            self._in_torch.side.read_losses()

    def close(self) -> None:
        for seed in self._seeds:
            seed.close()
        self._seeds = []
