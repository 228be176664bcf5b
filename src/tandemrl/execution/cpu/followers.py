"""Passive learners without a kernel for their rule, following the compiled loop through torch."""

from collections.abc import Collection, Sequence
from functools import partial

import numpy as np
import torch

from tandemrl.execution.cpu import loop as arrays
from tandemrl.execution.cpu.compiled_pair import CompiledPair
from tandemrl.execution.cpu.stacked import stack_updates
from tandemrl.execution.sides import Side
from tandemrl.replay import Transitions
from tandemrl.tandem import diagnostics
from tandemrl.tandem.diagnostics import Values
from tandemrl.tandem.pair import ActivePassivePair
from tandemrl.tandem.update import SHARED, Draw, Update


class TorchFollowers:
    """The passive learners called `names`, of all seeds, whose updates run through torch."""

    def __init__(
        self,
        pairs: Sequence[ActivePassivePair],
        updates: Sequence[Update],
        names: Collection[str],
    ) -> None:
        leading, following = zip(*(update.split(names) for update in updates), strict=True)
        self.side, self._kept = Side(following, [pair.seed for pair in pairs]), leading[0]
        self._together: Update | None = None
        self._samples = {
            SHARED,
            *(name for step in following[0].passive for name in (*step.batches, *step.extra)),
        }

    def stack(self, example: Draw) -> None:
        self._together = stack_updates(self.side.updates, [example] * len(self.side.updates))

    def follow(self, seeds: Sequence[CompiledPair], names: Sequence[str], start: int, stop: int) -> None:
        stretch, position = seeds[0].stretch, start
        for index, (step, snapshot) in enumerate(zip(stretch.steps.tolist(), stretch.snapshot, strict=True)):
            self.side.sync_targets(position, step - 1)
            if snapshot >= 0:
                self._measure(seeds, names, index, snapshot)
            self.side.learn(step, partial(self._learn, seeds, names, index, step))
            position = step - 1
        self.side.sync_targets(position, stop)

    def _measure(
        self, seeds: Sequence[CompiledPair], names: Sequence[str], index: int, snapshot: int
    ) -> None:
        for seed, update in zip(seeds, self.side.updates, strict=True):
            seen = {}
            for name in {step.batches[0] for step in update.passive}:
                active = Values(*(each[snapshot] for each in seed.seen[name][1]))
                seen[name] = update.batch(_sample([seed], index, names.index(name), False)), active
            diagnostics.measure_passive(update, seen)

    def _learn(
        self, seeds: Sequence[CompiledPair], names: Sequence[str], index: int, step: int
    ) -> torch.Tensor:
        if self._together:
            return self._learn_on(self._together, seeds, names, index, step)
        pairs = zip(self.side.updates, seeds, strict=True)
        return torch.stack([self._learn_on(update, [seed], names, index, step) for update, seed in pairs])

    def _learn_on(
        self, update: Update, seeds: Sequence[CompiledPair], names: Sequence[str], index: int, step: int
    ) -> torch.Tensor:
        stacked = update is self._together
        samples = {name: _sample(seeds, index, names.index(name), stacked) for name in self._samples}
        active, size = update.read(Draw(step, dict(samples))), len(seeds[0].stretch.uniform)
        for name in seeds[0].kept:
            outputs = [seed.active.outputs[index, arrays.KEPT_PASSES[name], :, :size].T for seed in seeds]
            active[SHARED].known[name] = _tensor(outputs, stacked)
        return update.learn(self._kept.keep(active))


def _sample(seeds: Sequence[CompiledPair], index: int, sample: int, stacked: bool) -> Transitions:
    frames = _tensor([seed.stretch.frames[index, sample] for seed in seeds], stacked)
    return Transitions(frames, _tensor([seed.stretch.table[index, sample] for seed in seeds], stacked))


def _tensor(by_seed: list[np.ndarray], stacked: bool) -> torch.Tensor:
    """A copy, since the stretch's room is used again."""
    return torch.from_numpy(np.array(by_seed if stacked else by_seed[0], order="C"))
