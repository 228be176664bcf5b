"""The four classic control tasks, with the paper's episode caps and input scaling."""

import dataclasses
import math
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Discrete

from tandemrl.envs.base import Step
from tandemrl.envs.gym import GymEnv
from tandemrl.kernels import classic
from tandemrl.kernels.random import bits
from tandemrl.settings import Count, Fraction
from tandemrl.utils.games import canonical_name

# Gymnasium id, episode cap, and the bounds of each feature that map to [-1, 1], unclipped.
_TASKS: dict[str, tuple[str, int, list[tuple[float, float]]]] = {
    "cartpole": ("CartPole-v1", 200, [(-x, x) for x in (2.4, 5, math.pi / 12, 2 * math.pi)]),
    "acrobot": ("Acrobot-v1", 500, [(-x, x) for x in (1, 1, 1, 1, 5, 5)]),
    "mountaincar": ("MountainCar-v0", 600, [(-1.2, 0.6), (-0.07, 0.07)]),
    "lunarlander": ("LunarLander-v3", 1000, [(-1, 1)]),
}
_EQUATIONS = {"cartpole": classic.CARTPOLE, "acrobot": classic.ACROBOT, "mountaincar": classic.MOUNTAINCAR}
_PLAY = ("reset", "step", "_reset", "_step", "_play")


class _TrustedActions(Discrete):
    """Gymnasium's own check of each action takes as long as CartPole's physics."""

    def contains(self, x: Any) -> bool:
        return 0 <= x < self.n


class ClassicControl(GymEnv):
    """Played by compiled equations, where there are some. Gymnasium draws the pictures.

    Gymnasium plays too if a subclass overrides the play, or once its environment's constants are changed.
    """

    def __init__(
        self,
        task: str,
        *,
        max_episode_steps: Count | None = None,
        sticky_actions: Fraction = 0.0,
        terminal_cap: bool = False,
    ) -> None:
        task = canonical_name(task, _TASKS, key="env.task")
        env_id, cap, bounds = _TASKS[task]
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
        self._equations: classic.Task | None = None
        if task in _EQUATIONS and all(getattr(type(self), n) is getattr(ClassicControl, n) for n in _PLAY):
            state, observation = np.zeros(classic.LAST_ACTION + 1), np.zeros(self.space.frame, np.float32)
            self._equations = classic.Task(_EQUATIONS[task], float(sticky_actions), state, observation)
            self.unwrapped.state = state[: min(len(observation), classic.LAST_ACTION)]  # type: ignore[attr-defined]
        self._stock, self._episode_seed = dict(vars(self.unwrapped)), 0

    @property
    def equations(self) -> classic.Task | None:
        """The state that kernels play from, unless Gymnasium plays."""
        if self._equations and _is_changed(self.unwrapped, self._stock):
            self._equations = None
        return self._equations

    def take_over(self, seed: int, steps: int) -> np.ndarray:
        """Kernels have played `equations` to that many `steps` after that `seed`. Returns the observation."""
        assert self._equations
        self._episode_seed, self._steps = seed, steps
        return self._equations.observation.copy()

    def _reset(self, seed: int | None) -> np.ndarray:
        if not (task := self.equations):
            return super()._reset(seed)
        self._episode_seed = bits(self._episode_seed, -2) if seed is None else seed % 2**63
        classic.reset(task, self._episode_seed)
        return task.observation.copy()

    def _step(self, action: int) -> Step:
        if not (task := self._equations):
            return super()._step(action)
        reward, terminated = classic.step(task, self._episode_seed, self._steps, int(action))
        return task.observation.copy(), reward, not terminated, terminated

    def _play(self, action: int) -> Step:
        """Without the checks, which these tasks do not need."""
        observation, reward, terminated, _, _ = self.unwrapped.step(action)
        return np.array(observation, np.float32), float(reward), not terminated, bool(terminated)


def _is_changed(env: gymnasium.Env, stock: dict[str, Any]) -> bool:
    """Whether its state, a number or a function has been replaced. Drawing a picture does not count."""
    return any(
        name == "state" or isinstance(value, int | float | str | np.number) or callable(value)
        for name, value in vars(env).items()
        if value is not stock.get(name) and name not in ("render_mode", "isopen")
    )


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
