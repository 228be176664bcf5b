"""One training environment, which can be saved at any step."""

import logging
import zlib
from typing import Any

import numpy as np
import torch

from tandemrl.acting.policy import explore
from tandemrl.envs import Env, EnvError
from tandemrl.kernels.random import bits
from tandemrl.utils.seeding import derive_seed

log = logging.getLogger("tandemrl")


class ResumableEnv:
    """The environment's state is saved as its last seed and the actions since, which replay it exactly.

    If they do not lead through the same observations again, it goes on with a new episode.

    Args:
        start: Where in the run it begins, which keys its first seed.
        reseed_steps: An environment that is slow to seed gets a new seed only after this many steps.

    Attributes:
        keys: Those of its random actions and of its episodes' seeds.
    """

    def __init__(self, env: Env, *, seed: int, role: str, reseed_steps: int, start: int = 0) -> None:
        self.env, self._reseed_steps = env, reseed_steps
        self.keys = derive_seed(seed, "exploration", role), derive_seed(seed, "environment", role)
        self._begin(bits(self.keys[1], start))

    def _begin(self, seed: int) -> None:
        self._seed, self.observation = seed, self.env.reset(seed)
        self._actions: list[int] = []
        # Of the observations since the seed. The paper's suites are known to repeat, and save the time.
        self._checksum = None if self.env.space.from_paper else zlib.crc32(self.observation.tobytes())

    def explore(self, epsilon: float, position: int) -> int | None:
        """The random action at that `position` in the run, or None if the policy is to choose."""
        return explore(self.keys[0], position, epsilon, self.env.space.actions)

    def advance(self, action: int, observation: np.ndarray, *, ended: bool, position: int) -> None:
        """Note a step that has been taken. If the episode `ended`, start one whose seed `position` keys."""
        self._actions.append(action)
        if self._checksum is not None:
            self._checksum = zlib.crc32(observation.tobytes(), self._checksum)
        if not ended:
            self.observation = observation
        elif self.env.slow_to_seed and len(self._actions) < self._reseed_steps:
            self.observation = self.env.reset(None)
        else:
            self._begin(bits(self.keys[1], position))

    def close(self) -> None:
        self.env.close()

    def state_dict(self) -> dict[str, Any]:
        return {
            "seed": self._seed,
            "actions": torch.tensor(self._actions, dtype=torch.int32),
            "observation": torch.from_numpy(self.observation.copy()),
            "checksum": self._checksum,
        }

    def restore(self, state: dict[str, Any]) -> bool:
        """Take up a `state_dict`. False if the saved episode is lost, and a new one has begun."""
        if self._replays(state):
            return True
        log.warning("The environment did not repeat its saved episode, so the run goes on with a new one.")
        self._begin(derive_seed(state["seed"], "resumed", len(state["actions"])))
        return False

    def _replays(self, state: dict[str, Any]) -> bool:
        self._begin(state["seed"])
        for action in state["actions"].tolist():
            try:
                observation, _, _, ended = self.env.step(action)
            except EnvError:  # The action may be impossible in the state that was reached this time.
                return False
            self.advance(action, observation, ended=ended, position=0)
            if not self._actions:  # It ended early.
                return False
        same_way = state["checksum"] in (None, self._checksum)
        return same_way and np.array_equal(self.observation, state["observation"].numpy())
