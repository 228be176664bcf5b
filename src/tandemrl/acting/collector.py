"""One agent's play, in one environment, into one replay."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from tandemrl.acting.policy import Policy
from tandemrl.acting.resumable_env import ResumableEnv
from tandemrl.envs import ClassicControl, Env, EnvError
from tandemrl.envs.base import Step
from tandemrl.replay import Replay

RESEED_STEPS = 20_000


class Collector(ResumableEnv):
    def __init__(self, env: Env, replay: Replay, *, seed: int, role: str) -> None:
        super().__init__(env, seed=seed, role=role, reseed_steps=RESEED_STEPS)
        self.replay = replay
        # The last observation of each episode that a resume has lost, by the replay's count at that time.
        self._breaks: dict[int, np.ndarray] = {}
        replay.observe(self.observation)

    def step(self, policy: Policy, epsilon: float) -> None:
        action = self.explore(epsilon, self.replay.count)
        if action is None:
            action = policy.action(self.observation)
        try:
            self.record(action, self.env.step(action))
        except EnvError as error:
            raise EnvError(f"After {self.replay.count:,} steps of training: {error}") from error

    def record(self, action: int, outcome: Step) -> None:
        """Store what the environment answered to `action`, and start the next episode if it is time."""
        observation, reward, continues, ended = outcome
        self.replay.add(action, observation, reward, continues, ended)
        self.advance(action, observation, ended=ended, position=self.replay.count)
        if ended:
            self.replay.observe(self.observation)

    def counters(self) -> tuple[int, int, int, int]:
        """Where it stands, as the compiled loop counts: see `tandemrl.kernels.loop`."""
        return self.replay.count, self.replay.episode_start, self._seed, len(self._actions)

    def take_over(self, counters: Sequence[int], played: np.ndarray) -> None:
        """Go on from where the compiled loop has got to by the actions `played`."""
        assert isinstance(self.env, ClassicControl)
        count, episode_start, self._seed, age = counters
        if age > len(played):
            self._actions += played.tolist()
        else:
            self._actions = played[len(played) - age :].tolist()
        self.observation = self.env.take_over(self._seed, age)
        self.replay.take_over(count, episode_start)

    def move_to(self, replay: Replay) -> None:
        """Continue in an empty `replay` that is at least as large, taking the transitions along."""
        old, self.replay = self.replay, replay
        replay.take_from(old, old.capacity)
        self._rejoin()

    def state_dict(self) -> dict[str, Any]:
        breaks = {count: torch.from_numpy(observation) for count, observation in self._breaks.items()}
        return super().state_dict() | {"breaks": breaks}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Call this after the replay's transitions have been restored."""
        self._breaks = {count: saved.numpy() for count, saved in state["breaks"].items()}
        if not self.restore(state):
            self._breaks.setdefault(self.replay.count, state["observation"].numpy())
        self._rejoin()

    def _rejoin(self) -> None:
        """Tell a replay that has been filled from exported chunks what those do not hold."""
        for count, observation in self._breaks.items():
            self.replay.break_off(count, observation)
        self.replay.observe(self.observation)
