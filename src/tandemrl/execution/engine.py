"""Runs the updates of one phase by the fastest route, and watches their losses."""

import dataclasses
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from tandemrl.errors import DivergenceError
from tandemrl.execution.compiled import compile_learners
from tandemrl.execution.cuda_graph import captured
from tandemrl.execution.stacked import Draws, stacked, stacking_pays
from tandemrl.execution.trailing import Trailer, split
from tandemrl.pair import ActivePassivePair

# Losses are read on the host only after this many updates, since reading waits for the device.
_UNREAD_UPDATES = 128


class Engine:
    def __init__(self, pairs: Sequence[ActivePassivePair], *, compile: bool, spare_core: bool) -> None:
        self.pairs, self.phase, self._compile = pairs, pairs[0].phase, compile
        self.updates = [pair.make_update() for pair in pairs]
        self._leading, self._trailer = self.updates, None
        if spare_core and len(pairs) == 1 and not compile and (parts := split(self.updates[0])):
            self._leading, self._trailer = [parts[0]], Trailer(parts[1])
            self.updates = [dataclasses.replace(parts[0], lessons=[*parts[0].lessons, *parts[1].lessons])]
        self._run: Callable[[Draws], Tensor] | None = None
        self._steps: list[int] = []
        self._losses: list[Tensor] = []

    def update(self, draws: Draws) -> None:
        """Update each pair on its draw."""
        self._run = self._run or self._route(draws)
        if self._trailer:
            self._trailer.submit(draws[0])
        self._losses.append(self._run(draws))
        self._steps.append(self.pairs[0].step)
        if len(self._steps) >= _UNREAD_UPDATES:
            self.read_losses()

    def wait(self) -> None:
        """Until every learner has made its updates. Call it before reading or writing a passive one."""
        if self._trailer:
            self._trailer.wait()

    def close(self) -> None:
        if self._trailer:
            self._trailer.close()

    def read_losses(self) -> None:
        """Add the outstanding losses to the learners' records, or raise if one is not finite."""
        if not self._steps:
            return
        steps, self._steps = self._steps, []
        # [update, pair, step within the update, (loss, share)]
        losses, self._losses = torch.stack(self._losses).cpu(), []
        if self._trailer:
            losses = torch.cat([losses, self._trailer.losses().unsqueeze(1)], -1)
        losses = losses.view(len(steps), len(self.pairs), losses.shape[-1] // 2, 2)
        for when, pair, column, _ in (~losses.isfinite()).nonzero()[:1].tolist():
            name = self.updates[pair].steps[column][0]
            raise DivergenceError(learner=name, step=steps[when], seed=self.pairs[pair].seed)
        for update, values in zip(self.updates, losses.unbind(1), strict=True):
            learners = [learner for _, learner in update.steps]
            for learner in dict.fromkeys(learners):
                columns = values.narrow(1, learners.index(learner), learners.count(learner))
                learner.record.add("loss", columns.reshape(-1, 2).tolist())

    def _route(self, draws: Draws) -> Callable[[Draws], Tensor]:
        on_gpu = draws[0][0].frames.is_cuda
        stacks = len(draws) > 1 and not on_gpu and stacking_pays(self.updates[0].learners)
        if self._compile:
            for update, draw in zip(self.updates, draws, strict=True):
                compile_learners(update, draw)
        elif stacks and (together := stacked(self.updates, draws)):
            return together
        runs = [captured(u, draw) if on_gpu else u for u, draw in zip(self._leading, draws, strict=True)]
        return lambda draws: torch.stack([run(draw) for run, draw in zip(runs, draws, strict=True)])
