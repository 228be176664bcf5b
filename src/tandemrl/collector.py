"""One agent's play, in one environment, into one replay."""

from random import Random
from typing import Any

import numpy as np
import torch

from tandemrl.envs import Env
from tandemrl.envs.base import Step
from tandemrl.errors import CheckpointError
from tandemrl.policy import Policy, explore
from tandemrl.replay import Replay
from tandemrl.seeding import derive_seed

# An environment that is slow to seed gets a new seed only after this many steps.
RESEED_STEPS = 20_000


class Collector:
    """The environment's state is saved as its last seed and the actions since, which replay it exactly."""

    def __init__(self, env: Env, replay: Replay, *, seed: int, role: str) -> None:
        self.env, self.replay = env, replay
        self._key = seed, "environment", role
        self._random = Random(derive_seed(seed, "exploration", role))
        self._actions: list[int] = []
        self._seed = derive_seed(*self._key, 0)
        self.observation = env.reset(self._seed)
        replay.observe(self.observation)

    def step(self, policy: Policy, epsilon: float) -> None:
        action = self.explore(epsilon)
        if action is None:
            action = policy.action(self.observation)
        self.record(action, self.env.step(action))

    def explore(self, epsilon: float) -> int | None:
        """This step's random action, or None if the policy is to choose."""
        return explore(self._random, epsilon, self.env.space.actions)

    def record(self, action: int, outcome: Step) -> None:
        """Store what the environment answered to `action`, and start the next episode if it is time."""
        env, (observation, reward, continues, ended) = self.env, outcome
        self._actions.append(action)
        self.replay.add(action, observation, reward, continues, ended)
        if ended:
            if env.slow_to_seed and len(self._actions) < RESEED_STEPS:
                observation = env.reset(None)
            else:
                self._seed, self._actions = derive_seed(*self._key, self.replay.count), []
                observation = env.reset(self._seed)
            self.replay.observe(observation)
        self.observation = observation

    def move_to(self, replay: Replay) -> None:
        """Continue in an empty `replay` that is at least as large, taking the transitions along."""
        old, self.replay = self.replay, replay
        for start in range(old.oldest_needed(old.capacity), old.count, 4096):
            replay.extend(old.export(start, min(start + 4096, old.count)))
        replay.observe(self.observation)

    def state_dict(self) -> dict[str, Any]:
        return {
            "seed": self._seed,
            "actions": torch.tensor(self._actions, dtype=torch.int32),
            "observation": torch.from_numpy(self.observation.copy()),
            "random": self._random.getstate(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Call this after the replay's transitions have been restored."""
        self._seed, self._actions = state["seed"], state["actions"].tolist()
        self._random.setstate(state["random"])
        observation = self.env.reset(self._seed)
        for action in self._actions:
            observation, _, _, ended = self.env.step(action)
            if ended:
                observation = self.env.reset(None)
        if not np.array_equal(observation, state["observation"].numpy(), equal_nan=True):
            raise CheckpointError(
                "The environment did not return to its saved state from the same seed and actions. Either "
                "it is not determined by reset(seed=...), or its code has changed. Install the versions "
                "listed in run.json, or start again in a new output_dir."
            )
        self.observation = observation
        self.replay.observe(observation)
