"""Some of a run's actors, stepped side by side."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from tandemrl.envs import Env
from tandemrl.policy import Policy, remember
from tandemrl.replay.batch import ACTION, NEXT_ACTION
from tandemrl.session import Session

# Resuming replays up to this many steps of each actor, besides its episode.
RESEED_STEPS = 4000


class Cast(NamedTuple):
    """What all of a run's actors have in common. `period` is the rows between sequences' starts."""

    make_env: Callable[[], Env]
    seed: int
    actors: int
    spread: float
    period: int


class Row(NamedTuple):
    """As `SequenceReplay` takes it. Where sequences start, `memories` has each network's from before it."""

    frames: np.ndarray
    table: np.ndarray
    memories: list[np.ndarray] | None


def steps_in(table: np.ndarray) -> int:
    """Agent steps in rows of a table. An episode's last observation has a row, but is no step."""
    return int(np.count_nonzero(table[..., ACTION] >= 0))


class Troupe:
    """The actors numbered `members`, from row `start` on, each in a new episode."""

    def __init__(self, cast: Cast, members: range, *, start: int, parallel: bool) -> None:
        self._sessions = [
            Session(
                cast.make_env(), seed=cast.seed, role=f"actor {i}", reseed_steps=RESEED_STEPS, start=start
            )
            for i in members
        ]
        self._powers = [1 + cast.spread * i / max(1, cast.actors - 1) for i in members]
        self._period, self.row, first = cast.period, start, self._sessions[0].env
        self._step_all, self._stacked = (
            (type(first) if parallel else Env).step_in_parallel,
            first.space.stack > 1,
        )
        self._ages = [0] * len(members)
        # By actor, the observation that ended its episode. It gets the next row to itself.
        self._last: dict[int, np.ndarray] = {}

    def step(self, policies: Sequence[Policy], memories: Sequence[np.ndarray], epsilon: float) -> Row:
        """The first policy acts. The others only watch, to keep their own `memories` [actors, size]."""
        sessions, last, self._last = self._sessions, self._last, {}
        before = None if self.row % self._period else [memory.copy() for memory in memories]
        self.row += 1
        observations = np.array([last.get(i, session.observation) for i, session in enumerate(sessions)])
        greedy, *_ = (p.actions(observations, m) for p, m in zip(policies, memories, strict=True))
        playing = [i for i in range(len(sessions)) if i not in last]
        explored = (sessions[i].explore(epsilon ** self._powers[i]) for i in playing)
        actions = [greedy[i] if each is None else each for i, each in zip(playing, explored, strict=True)]
        outcomes = self._step_all([sessions[i].env for i in playing], actions)
        table = np.empty((len(sessions), NEXT_ACTION), np.float32)
        for i, action, (observation, reward, continues, ended) in zip(
            playing, actions, outcomes, strict=True
        ):
            table[i] = action, reward, continues, ended, self._ages[i], reward
            self._ages[i] += 1
            sessions[i].advance(action, observation, ended=ended, position=self.row)
            if ended:
                self._last[i] = observation
            for memory in memories:
                remember(memory[i], action, reward)
        for i in last:
            table[i], self._ages[i] = (-1, 0, 0, 0, self._ages[i], 0), 0
            for memory in memories:
                memory[i] = 0
        return Row(observations[:, -1] if self._stacked else observations, table, before)

    def close(self) -> None:
        for session in self._sessions:
            session.close()

    def state_dict(self) -> dict[str, Any]:
        return {
            "sessions": [session.state_dict() for session in self._sessions],
            "ages": list(self._ages),
            "last": {i: torch.from_numpy(observation.copy()) for i, observation in self._last.items()},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for session, saved in zip(self._sessions, state["sessions"], strict=True):
            session.load_state_dict(saved)
        self._ages = list(state["ages"])
        self._last = {i: observation.numpy() for i, observation in state["last"].items()}
