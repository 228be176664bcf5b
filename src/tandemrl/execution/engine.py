"""Runs the play and the updates of one phase by the fastest route, and watches their losses."""

import dataclasses
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from tandemrl.errors import DivergenceError, warn_once
from tandemrl.execution.compiled import compile_learners
from tandemrl.execution.cpu.stacked import stacked, stacking_pays
from tandemrl.execution.cuda.graph import captured_updates
from tandemrl.execution.cuda.lockstep import Lockstep
from tandemrl.execution.trailing import Deferred, SecondCore, Trailer, split
from tandemrl.tandem.pair import ActivePassivePair
from tandemrl.tandem.update import Draws, Update

# Losses are read on the host only after this many updates, since reading waits for the device.
_UNREAD_UPDATES = 128


class Engine:
    """With `graphs`, play and updates are captured, and passive learners overlap with the environments."""

    def __init__(
        self, pairs: Sequence[ActivePassivePair], *, compile: bool, graphs: bool, spare_core: bool
    ) -> None:
        self.updates = self._leading = [pair.make_update() for pair in pairs]
        if graphs and any(learner.foreign for learner in self.updates[0].learners):
            warn_once("Your own code runs on the plain path, which is slower: no CUDA graph captures it.")
            graphs = spare_core = False
        self.pairs, self.phase, self._compile, self._graphs = pairs, pairs[0].phase, compile, graphs
        for learner in (
            each for update in self.updates for each in update.learners if compile and not each.foreign
        ):
            learner.bind(learner.tensors, kernels=False)  # The compiler sees only torch.
        self._trailing: list[Update] = []
        may_trail = graphs or (spare_core and len(pairs) == 1 and not compile)
        if may_trail and (parts := list(filter(None, map(split, self.updates)))):
            self._leading, self._trailing = [part[0] for part in parts], [part[1] for part in parts]
            self.updates = [dataclasses.replace(a, lessons=[*a.lessons, *b.lessons]) for a, b in parts]
        self._lockstep = (
            Lockstep(pairs, self.wait) if graphs and not (pairs[0].grid or pairs[0].guest) else None
        )
        self._run: Callable[[Draws], Tensor] | None = None
        self._trailer: Trailer | None = None
        self._steps: list[int] = []
        self._losses: list[Tensor] = []

    def play(self, steps: int) -> bool:
        """False if remote actors have yet to deliver these steps."""
        if self._lockstep:
            self._lockstep.play(steps)
            return True
        if self.pairs[0].grid:  # Passive networks follow the actors' play.
            self.wait()
        return all(pair.play(steps) for pair in self.pairs)

    def update(self, draws: Draws) -> None:
        """Update each pair on its draw."""
        self._run = self._run or self._start(draws)
        if self._trailer:
            self._trailer.submit(draws)
        self._losses.append(self._run(draws))
        for pair, update in zip(self.pairs, self._leading, strict=True):
            pair.after_update(update)
        self._steps.append(self.pairs[0].step)
        if len(self._steps) >= _UNREAD_UPDATES:
            self.read_losses()

    def wait(self) -> None:
        """Until every learner has made its updates. Call it before reading or writing a passive one."""
        if self._trailer:
            self._trailer.wait()

    def close(self) -> None:
        self._lockstep = None  # It refers back to this, and would keep the replays alive.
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
            losses = torch.cat([losses, torch.stack(self._trailer.losses()).cpu()], -1)
        losses = losses.view(len(steps), len(self.pairs), losses.shape[-1] // 2, 2)
        for when, pair, column, _ in (~losses.isfinite()).nonzero()[:1].tolist():
            name = self.updates[pair].steps[column][0]
            raise DivergenceError(learner=name, step=steps[when], seed=self.pairs[pair].seed)
        for update, values in zip(self.updates, losses.unbind(1), strict=True):
            learners = [learner for _, learner in update.steps]
            for learner in dict.fromkeys(learners):
                columns = values.narrow(1, learners.index(learner), learners.count(learner))
                learner.record.add("loss", columns.reshape(-1, 2).tolist())

    def _start(self, draws: Draws) -> Callable[[Draws], Tensor]:
        for update, draw in zip(self.updates, draws, strict=True) if self._compile else ():
            compile_learners(update, draw)
        if self._trailing:
            self._trailer = (Deferred if self._graphs else SecondCore)(self._route(self._trailing, draws))
        return self._route(self._leading, draws)

    def _route(self, updates: Sequence[Update], draws: Draws) -> Callable[[Draws], Tensor]:
        if self._graphs:
            return captured_updates(updates, draws)
        stacks = len(draws) > 1 and not self._compile and stacking_pays(self.pairs[0])
        if stacks and (together := stacked(updates, draws)):
            return together
        return lambda draws: torch.stack([run(draw) for run, draw in zip(updates, draws, strict=True)])
