"""The four classic control tasks, with the paper's episode caps and input scaling."""

import dataclasses
import math
from typing import Any

import numpy as np
from gymnasium.spaces import Discrete

from tandemrl.envs.base import Step
from tandemrl.envs.gym import GymEnv
from tandemrl.settings import Count, Fraction
from tandemrl.utils.games import canonical_name

# Gymnasium id, episode cap, and the bounds of each feature that map to [-1, 1], unclipped.
_TASKS: dict[str, tuple[str, int, list[tuple[float, float]]]] = {
    "cartpole": ("CartPole-v1", 200, [(-x, x) for x in (2.4, 5, math.pi / 12, 2 * math.pi)]),
    "acrobot": ("Acrobot-v1", 500, [(-x, x) for x in (1, 1, 1, 1, 5, 5)]),
    "mountaincar": ("MountainCar-v0", 600, [(-1.2, 0.6), (-0.07, 0.07)]),
    "lunarlander": ("LunarLander-v3", 1000, [(-1, 1)]),
}


class _TrustedActions(Discrete):
    """Gymnasium's own check of each action takes as long as CartPole's physics."""

    def contains(self, x: Any) -> bool:
        return 0 <= x < self.n


class ClassicControl(GymEnv):
    def __init__(
        self,
        task: str,
        *,
        max_episode_steps: Count | None = None,
        sticky_actions: Fraction = 0.0,
        terminal_cap: bool = False,
    ) -> None:
        env_id, cap, bounds = _TASKS[canonical_name(task, _TASKS, key="env.task")]
        super().__init__(
            env_id,
            max_episode_steps=max_episode_steps or cap,
            sticky_actions=sticky_actions,
            terminal_cap=terminal_cap,
        )
        self.wrapped = self.unwrapped
        self.unwrapped.action_space = _TrustedActions(self.space.actions)
        low, high = np.array(bounds).T
        self.space = dataclasses.replace(
            self.space,
            scale=tuple((2 / (high - low)).tolist()),
            offset=tuple(((low + high) / (low - high)).tolist()),
            from_paper=True,
        )

    def _play(self, action: int) -> Step:
        """Without the checks, which these tasks do not need."""
        observation, reward, terminated, _, _ = self.unwrapped.step(action)
        return np.array(observation, np.float32), float(reward), not terminated, bool(terminated)


class _Task(ClassicControl):
    """One task as a class of its own, for `_target_`."""

    task: str

    def __init__(
        self,
        *,
        max_episode_steps: Count | None = None,
        sticky_actions: Fraction = 0.0,
        terminal_cap: bool = False,
    ) -> None:
        super().__init__(
            self.task,
            max_episode_steps=max_episode_steps,
            sticky_actions=sticky_actions,
            terminal_cap=terminal_cap,
        )


class CartPole(_Task):
    task = "cartpole"


class Acrobot(_Task):
    task = "acrobot"


class MountainCar(_Task):
    task = "mountaincar"


class LunarLander(_Task):
    task = "lunarlander"
