"""One training environment, which can be saved at any step."""

from random import Random
from typing import Any

import numpy as np
import torch

from tandemrl.acting.policy import explore
from tandemrl.envs import Env
from tandemrl.errors import CheckpointError
from tandemrl.utils.seeding import derive_seed


class ResumableEnv:
    """The environment's state is saved as its last seed and the actions since, which replay it exactly.

    Args:
        start: Where in the run it begins, which keys its first seed.
        reseed_steps: An environment that is slow to seed gets a new seed only after this many steps.
    """

    def __init__(self, env: Env, *, seed: int, role: str, reseed_steps: int, start: int = 0) -> None:
        self.env, self._reseed_steps = env, reseed_steps
        self._key = seed, "environment", role
        self._random = Random(derive_seed(seed, "exploration", role, *[start] * bool(start)))
        self._actions: list[int] = []
        self._seed = derive_seed(*self._key, start)
        self.observation = env.reset(self._seed)

    def explore(self, epsilon: float) -> int | None:
        """This step's random action, or None if the policy is to choose."""
        return explore(self._random, epsilon, self.env.space.actions)

    def advance(self, action: int, observation: np.ndarray, *, ended: bool, position: int) -> None:
        """Note a step that has been taken. If the episode `ended`, start one whose seed `position` keys."""
        self._actions.append(action)
        if not ended:
            self.observation = observation
        elif self.env.slow_to_seed and len(self._actions) < self._reseed_steps:
            self.observation = self.env.reset(None)
        else:
            self._seed, self._actions = derive_seed(*self._key, position), []
            self.observation = self.env.reset(self._seed)

    def close(self) -> None:
        self.env.close()

    def state_dict(self) -> dict[str, Any]:
        return {
            "seed": self._seed,
            "actions": torch.tensor(self._actions, dtype=torch.int32),
            "observation": torch.from_numpy(self.observation.copy()),
            "random": self._random.getstate(),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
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
