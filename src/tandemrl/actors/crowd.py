"""All of a run's actors, and their replay."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

import torch

from tandemrl.actors.troupe import Cast, Row, Troupe, steps_in
from tandemrl.learner import Learner
from tandemrl.record import Record
from tandemrl.replay import SequenceReplay
from tandemrl.replay.sequences import Memories

# The active learner, then each passive one that has a memory.
Audience = Mapping[Learner, Memories]


class Crowd(ABC):
    """Play enters the replay only as the trainer asks for it, which holds the ratio of updates to data.

    `record` gets the actors' throughput, the age of their weights, and that ratio.
    """

    def __init__(self, cast: Cast, replay: SequenceReplay, record: Record) -> None:
        self.cast, self.replay, self._record = cast, replay, record
        self.steps = self.updates = 0

    def fill(self, until: int, audience: Audience, epsilon: Callable[[int], float]) -> bool:
        """Add rows until they hold `until` agent steps. False if some are still on their way."""
        while self.steps < until:
            if (row := self._next_row(audience, epsilon)) is None:
                return False
            first, *others = row.memories or (None for _ in audience)
            self.replay.add(row.frames, row.table, first)
            for memories, before in zip(list(audience.values())[1:], others, strict=True):
                memories.add(before)
            self.steps += steps_in(row.table)
            if self.updates:
                self._record.tally("replay_ratio", 0, self.cast.actors / self.cast.period)
        return True

    def count_update(self) -> None:
        self._record.tally("replay_ratio", self.replay.grid.settings.batch_size, 0)
        self.updates += 1

    def move_to(self, replay: SequenceReplay) -> None:
        old, self.replay = self.replay, replay
        replay.take_from(old, 0)
        replay.memories.current = old.memories.current

    @abstractmethod
    def _next_row(self, audience: Audience, epsilon: Callable[[int], float]) -> Row | None: ...

    def pause(self) -> None:  # noqa: B027
        """Release what must not outlive a call of `fit`."""

    def close(self) -> None:
        self.pause()

    def state_dict(self) -> dict[str, Any]:
        memory = torch.from_numpy(self.replay.memories.current.copy())
        return {"steps": self.steps, "updates": self.updates, "memory": memory}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps, self.updates = state["steps"], state["updates"]
        self.replay.memories.current[:] = state["memory"].numpy()


class Embedded(Crowd):
    """In this process, on the latest weights. If `parallel`, emulators may use other cores."""

    def __init__(self, cast: Cast, replay: SequenceReplay, record: Record, *, parallel: bool) -> None:
        super().__init__(cast, replay, record)
        self._troupe = Troupe(cast, range(cast.actors), start=0, parallel=parallel)

    def _next_row(self, audience: Audience, epsilon: Callable[[int], float]) -> Row:
        started, policies = time.perf_counter(), [learner.policy for learner in audience]
        row = self._troupe.step(policies, [each.current for each in audience.values()], epsilon(self.steps))
        steps = steps_in(row.table)
        self._record.tally("actor_steps_per_s", steps, time.perf_counter() - started)
        self._record.tally("weight_staleness", 0, 1)
        return row

    def close(self) -> None:
        self._troupe.close()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"troupe": self._troupe.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Call this after the replay's rows have been restored."""
        super().load_state_dict(state)
        self._troupe.load_state_dict(state["troupe"])
        self._troupe.row = self.replay.count
