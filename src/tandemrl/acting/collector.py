"""One agent's play, in one environment, into one replay."""

from typing import Any

from tandemrl.acting.policy import Policy
from tandemrl.acting.resumable_env import ResumableEnv
from tandemrl.envs import Env
from tandemrl.envs.base import Step
from tandemrl.replay import Replay

RESEED_STEPS = 20_000


class Collector(ResumableEnv):
    def __init__(self, env: Env, replay: Replay, *, seed: int, role: str) -> None:
        super().__init__(env, seed=seed, role=role, reseed_steps=RESEED_STEPS)
        self.replay = replay
        replay.observe(self.observation)

    def step(self, policy: Policy, epsilon: float) -> None:
        action = self.explore(epsilon)
        if action is None:
            action = policy.action(self.observation)
        self.record(action, self.env.step(action))

    def record(self, action: int, outcome: Step) -> None:
        """Store what the environment answered to `action`, and start the next episode if it is time."""
        observation, reward, continues, ended = outcome
        self.replay.add(action, observation, reward, continues, ended)
        self.advance(action, observation, ended=ended, position=self.replay.count)
        if ended:
            self.replay.observe(self.observation)

    def move_to(self, replay: Replay) -> None:
        """Continue in an empty `replay` that is at least as large, taking the transitions along."""
        old, self.replay = self.replay, replay
        replay.take_from(old, old.capacity)
        replay.observe(self.observation)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Call this after the replay's transitions have been restored."""
        super().load_state_dict(state)
        self.replay.observe(self.observation)
