"""Some of a run's actors, stepped side by side."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from tandemrl.acting.policy import Policy, remember
from tandemrl.acting.resumable_env import ResumableEnv
from tandemrl.envs import Env
from tandemrl.kernels.ring import ACTION, NEXT_ACTION

# Resuming replays up to this many steps of each actor, besides its episode.
RESEED_STEPS = 4000


class ActorSpec(NamedTuple):
    """What all of a run's actors have in common. `period` is the rows between sequences' starts."""

    make_env: Callable[[], Env]
    seed: int
    actors: int
    spread: float
    period: int


class ActorRow(NamedTuple):
    """As `SequenceReplay` takes it. Where sequences start, `memories` has each network's from before it."""

    frames: np.ndarray
    table: np.ndarray
    memories: list[np.ndarray] | None


def steps_in(table: np.ndarray) -> int:
    """Agent steps in rows of a table. An episode's last observation has a row, but is no step."""
    return int(np.count_nonzero(table[..., ACTION] >= 0))


class ActorGroup:
    """The actors numbered `members`, from row `start` on, each in a new episode."""

    def __init__(self, spec: ActorSpec, members: range, *, start: int, parallel: bool) -> None:
        self._envs = [
            ResumableEnv(
                spec.make_env(), seed=spec.seed, role=f"actor {i}", reseed_steps=RESEED_STEPS, start=start
            )
            for i in members
        ]
        self._powers = [1 + spec.spread * i / max(1, spec.actors - 1) for i in members]
        self._period, self.row, first = spec.period, start, self._envs[0].env
        self._step_all, self._stacked = (
            (type(first) if parallel else Env).step_in_parallel,
            first.space.stack > 1,
        )
        self._ages = [0] * len(members)
        # By actor, the observation that ended its episode. It gets the next row to itself.
        self._last: dict[int, np.ndarray] = {}
        # The actors that are at an episode's start after a resume, whose memories may be of a lost episode.
        self._restarted: list[int] = []

    def step(self, policies: Sequence[Policy], memories: Sequence[np.ndarray], epsilon: float) -> ActorRow:
        """The first policy acts. The others only watch, to keep their own `memories` [actors, size]."""
        envs, last, self._last = self._envs, self._last, {}
        while self._restarted:
            actor = self._restarted.pop()
            for memory in memories:
                memory[actor] = 0
        before = None if self.row % self._period else [memory.copy() for memory in memories]
        self.row += 1
        observations = np.array([last.get(i, env.observation) for i, env in enumerate(envs)])
        greedy, *_ = (p.actions(observations, m) for p, m in zip(policies, memories, strict=True))
        playing = [i for i in range(len(envs)) if i not in last]
        explored = (envs[i].explore(epsilon ** self._powers[i], self.row) for i in playing)
        actions = [greedy[i] if each is None else each for i, each in zip(playing, explored, strict=True)]
        outcomes = self._step_all([envs[i].env for i in playing], actions)
        table = np.empty((len(envs), NEXT_ACTION), np.float32)
        for i, action, (observation, reward, continues, ended) in zip(
            playing, actions, outcomes, strict=True
        ):
            table[i] = action, reward, continues, ended, self._ages[i], reward
            self._ages[i] += 1
            envs[i].advance(action, observation, ended=ended, position=self.row)
            if ended:
                self._last[i] = observation
            for memory in memories:
                remember(memory[i], action, reward)
        for i in last:
            table[i], self._ages[i] = (-1, 0, 0, 0, self._ages[i], 0), 0
            for memory in memories:
                memory[i] = 0
        return ActorRow(observations[:, -1] if self._stacked else observations, table, before)

    def close(self) -> None:
        for env in self._envs:
            env.close()

    def state_dict(self) -> dict[str, Any]:
        return {
            "sessions": [env.state_dict() for env in self._envs],
            "ages": list(self._ages),
            "last": {i: torch.from_numpy(observation.copy()) for i, observation in self._last.items()},
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._ages = list(state["ages"])
        self._last = {i: observation.numpy() for i, observation in state["last"].items()}
        for i, (env, saved) in enumerate(zip(self._envs, state["sessions"], strict=True)):
            if not env.restore(saved) and i not in self._last:
                self._ages[i] = 0  # So the actor's newest row starts no transition.
        self._restarted = [i for i, age in enumerate(self._ages) if not age]
