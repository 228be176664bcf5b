"""The two sides of an update, the active one and its followers, and how each is run for all seeds."""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import Any

import torch
from torch import Tensor

from tandemrl.errors import DivergenceError
from tandemrl.execution.cpu.stacked import stack_draws
from tandemrl.execution.cuda.graph import captured_updates
from tandemrl.tandem.update import Draw, Update

# Losses are read on the host only after this many updates, since reading waits for the device.
_UNREAD_UPDATES = 128


class Side:
    """Learners that update together. `updates` holds their part of each pair's update."""

    def __init__(self, updates: Sequence[Update], seeds: Sequence[int]) -> None:
        self.updates, self._seeds = updates, seeds
        self._per_update = Counter(learner for update in updates for _, learner in update.steps)
        self._steps: list[int] = []
        self._losses: list[Tensor] = []

    def learn(self, step: int, run: Callable[[], Tensor]) -> None:
        """`run` makes the update of that agent step, and returns each pair's losses."""
        if not self._steps:
            self._counts = {learner: learner.updates for learner in self._per_update}
        self._losses.append(run())
        self._steps.append(step)
        if len(self._steps) >= _UNREAD_UPDATES:
            self.read_losses()

    def sync_targets(self, after: int, until: int) -> None:
        for learner in self._per_update:
            learner.sync_target(after, until)

    def read_losses(self) -> None:
        """Add the outstanding losses to the records. Raises if the active learner's is not finite."""
        if not self._steps:
            return
        steps, self._steps = self._steps, []
        for learner, count in self._counts.items():  # A stack or a graph counts no updates itself.
            learner.updates = count + len(steps) * self._per_update[learner]
        # [update, pair, step within the update, (loss, share)]
        losses, self._losses = torch.stack(self._losses).cpu(), []
        losses = losses.view(len(steps), len(self.updates), len(self.updates[0].steps), 2)
        for when, pair, column, _ in (~losses.isfinite()).nonzero().tolist():
            name, learner = self.updates[pair].steps[column]
            if name == "active":
                raise DivergenceError(learner=name, step=steps[when], seed=self._seeds[pair])
            learner.record.diverge(steps[when])
        for update, values in zip(self.updates, losses.unbind(1), strict=True):
            learners = [learner for _, learner in update.steps]
            for learner in dict.fromkeys(learners):
                columns = values.narrow(1, learners.index(learner), learners.count(learner))
                learner.record.add("loss", *columns.reshape(-1, 2).numpy().T)


class Direct:
    """Calls the update of each pair or, if `stacked`, the one update for all of them."""

    def __init__(self, updates: Sequence[Update], followers: Collection[str], *, stacked: bool) -> None:
        self._leading, self._following = zip(*(update.split(followers) for update in updates), strict=True)
        self._stacked = stacked

    def lead(self, draws: Sequence[Draw], hand_on: Callable[[Any], None]) -> Tensor:
        """The active side's update. `hand_on` gets the followers' batches as early as they are known."""
        leading, draws = self._leading, [stack_draws(draws)] if self._stacked else draws
        batches = [update.read(draw) for update, draw in zip(leading, draws, strict=True)]
        if not leading[0].kept:
            hand_on(list(map(Update.keep, leading, batches)))
        losses = self._learn(leading, batches)
        if leading[0].kept:
            hand_on(list(map(Update.keep, leading, batches)))
        return losses

    def follow(self, batches: Any) -> Tensor:
        return self._learn(self._following, batches)

    def _learn(self, updates: Sequence[Update], batches: Any) -> Tensor:
        losses = list(map(Update.learn, updates, batches))
        return losses[0] if len(losses) == 1 else torch.stack(losses)


class Captured:
    """Replays a CUDA graph for each side. `draws` are an example."""

    def __init__(self, leading: Sequence[Update], following: Sequence[Update], draws: Sequence[Draw]) -> None:
        self._lead = captured_updates(leading, draws)
        if following[0].passive:
            self.follow = captured_updates(following, draws)

    def lead(self, draws: Sequence[Draw], hand_on: Callable[[Any], None]) -> Tensor:
        hand_on(draws)
        return self._lead(draws)
