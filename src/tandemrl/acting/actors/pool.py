"""All of a run's actors, and their replay."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import torch

from tandemrl.acting.actors.group import ActorGroup, ActorRow, ActorSpec, steps_in
from tandemrl.replay import SequenceReplay
from tandemrl.replay.sequences import Memories

if TYPE_CHECKING:
    from tandemrl.tandem.learner import Learner
    from tandemrl.tandem.record import Record

# The active learner, then each passive one that has a memory.
RecurrentStates = Mapping["Learner", Memories]


class ActorPool(ABC):
    """Play enters the replay only as the trainer asks for it, which holds the ratio of updates to data.

    `record` gets the actors' throughput, the age of their weights, and that ratio.
    """

    # Makes the copy of a learner that acts in another process.
    remote_learner: Callable[..., Learner]

    def __init__(self, spec: ActorSpec, replay: SequenceReplay, record: Record) -> None:
        self.spec, self.replay, self._record = spec, replay, record
        self.steps = self.updates = 0

    def fill(self, until: int, recurrent_states: RecurrentStates, epsilon: Callable[[int], float]) -> bool:
        """Add rows until they hold `until` agent steps. False if some are still on their way."""
        while self.steps < until:
            if (row := self._next_row(recurrent_states, epsilon)) is None:
                return False
            first, *others = row.memories or (None for _ in recurrent_states)
            self.replay.add(row.frames, row.table, first)
            for memories, before in zip(list(recurrent_states.values())[1:], others, strict=True):
                memories.add(before)
            self.steps += steps_in(row.table)
            if self.updates:
                self._record.tally("replay_ratio", 0, self.spec.actors / self.spec.period)
        return True

    def count_update(self) -> None:
        self._record.tally("replay_ratio", self.replay.layout.settings.batch_size, 0)
        self.updates += 1

    def move_to(self, replay: SequenceReplay) -> None:
        old, self.replay = self.replay, replay
        replay.take_from(old, 0)
        replay.memories.current = old.memories.current

    @abstractmethod
    def _next_row(
        self, recurrent_states: RecurrentStates, epsilon: Callable[[int], float]
    ) -> ActorRow | None: ...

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


class EmbeddedPool(ActorPool):
    """In this process, on the latest weights. If `parallel`, emulators may use other cores."""

    def __init__(self, spec: ActorSpec, replay: SequenceReplay, record: Record, *, parallel: bool) -> None:
        super().__init__(spec, replay, record)
        self._group = ActorGroup(spec, range(spec.actors), start=0, parallel=parallel)

    def _next_row(self, recurrent_states: RecurrentStates, epsilon: Callable[[int], float]) -> ActorRow:
        started, policies = time.perf_counter(), [learner.policy for learner in recurrent_states]
        row = self._group.step(
            policies, [each.current for each in recurrent_states.values()], epsilon(self.steps)
        )
        steps = steps_in(row.table)
        self._record.tally("actor_steps_per_s", steps, time.perf_counter() - started)
        self._record.tally("weight_staleness", 0, 1)
        return row

    def close(self) -> None:
        self._group.close()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"troupe": self._group.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Call this after the replay's rows have been restored."""
        super().load_state_dict(state)
        self._group.load_state_dict(state["troupe"])
        self._group.row = self.replay.count
