"""Any Gymnasium environment with discrete actions."""

import os
import random
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from tandemrl.envs.base import DEFAULT_EPISODE_CAP, Env, Space, Step
from tandemrl.envs.observations import Layout, Scale
from tandemrl.errors import ConfigError, describe
from tandemrl.settings import Count, Fraction
from tandemrl.utils.seeding import derive_seed

Wrapper = Callable[[gymnasium.Env], gymnasium.Env]


class GymEnv(Env):
    """Images keep their shape; every other observation is flattened, discrete ones to one-hot.

    Args:
        source: A registered id (`module:Name-v0` imports `module` first), or a new Gymnasium environment.
        max_episode_steps: Replaces the registered time limit. With neither, the cap is 27,000.
        sticky_actions: Probability that a step repeats the previous action.
        kwargs: Passed to the constructor of a registered environment.
    """

    def __init__(
        self,
        source: str | gymnasium.Env | Callable[[], gymnasium.Env],
        *,
        max_episode_steps: Count | None = None,
        sticky_actions: Fraction = 0.0,
        terminal_cap: bool = False,
        kwargs: dict[str, Any] | None = None,
        wrappers: Sequence[Wrapper] = (),
        observation_layout: Layout = "auto",
        observation_scale: Scale = "auto",
    ) -> None:
        env = _make(source, kwargs or {}) if isinstance(source, str) else source
        env = env if isinstance(env, gymnasium.Env) else env()
        for wrapper in wrappers:
            env = wrapper(env)
        registered = env.unwrapped.spec and gymnasium.registry.get(env.unwrapped.spec.id)
        limit = registered.max_episode_steps if registered else None
        if not isinstance(source, str) and env.spec:
            limit = env.spec.max_episode_steps or limit
        super().__init__(max_episode_steps or limit or DEFAULT_EPISODE_CAP, sticky_actions, terminal_cap)
        if not isinstance(env.action_space, spaces.Discrete):
            raise ConfigError(
                f"env.id={source} has the actions {env.action_space}, but Q-learning needs discrete ones, "
                "not continuous or compound. Choose an environment with a Discrete action space."
            )
        if not env.observation_space.is_np_flattenable:
            raise ConfigError(
                f"env.id={source} has the observations {env.observation_space}, which have no fixed size. "
                "Choose an environment with vector or image observations."
            )
        self._env, self.unwrapped = env, env.unwrapped
        self._first_action = int(env.action_space.start)
        self._to_frame = frame_converter(env.observation_space)
        self._sticky, self._random, self._last_action = sticky_actions, random.Random(0), -1
        self._is_minatar = type(env.unwrapped).__module__ == "minatar.gym"
        frame = self._to_frame(env.observation_space.sample())
        holds_bytes = frame.dtype == np.uint8 and np.max(getattr(env.observation_space, "high", 0)) == 255
        self.space = Space(
            frame=frame.shape,
            dtype=frame.dtype.name,
            actions=int(env.action_space.n),
            scale=(1 / 255 if holds_bytes else 1.0,),
            episode_cap=self.max_episode_steps,
        )

    def _reset(self, seed: int | None) -> np.ndarray:
        self._last_action = -1
        if self._sticky and seed is not None:
            self._random.seed(derive_seed(seed, "sticky actions"))
        if self._is_minatar:  # Its own sticky action survives a seeded reset.
            self._env.unwrapped.game.last_action = 0  # type: ignore[attr-defined]
        return self._to_frame(self._env.reset(seed=None if seed is None else seed % 2**31)[0])

    def _step(self, action: int) -> Step:
        if self._sticky:
            if self._last_action >= 0 and self._random.random() < self._sticky:
                action = self._last_action
            self._last_action = action
        observation, reward, terminated, truncated, _ = self._env.step(action + self._first_action)
        return self._to_frame(observation), float(reward), not terminated, bool(terminated or truncated)

    def picture(self, observation: np.ndarray) -> np.ndarray | None:
        if "rgb_array" not in self.unwrapped.metadata.get("render_modes", ()) or self._is_minatar:
            return super().picture(observation)
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # Or pygame looks for a screen.
        self.unwrapped.render_mode = "rgb_array"
        return np.asarray(self.unwrapped.render())

    def close(self) -> None:
        self._env.close()


class RegisteredEnv(GymEnv):
    """A `GymEnv` by its id, for `_target_`."""

    def __init__(
        self,
        id: str,
        *,
        max_episode_steps: Count | None = None,
        sticky_actions: Fraction = 0.0,
        terminal_cap: bool = False,
        kwargs: dict[str, Any] | None = None,
        wrappers: Sequence[Wrapper] = (),
        observation_layout: Layout = "auto",
        observation_scale: Scale = "auto",
    ) -> None:
        super().__init__(
            id,
            max_episode_steps=max_episode_steps,
            sticky_actions=sticky_actions,
            terminal_cap=terminal_cap,
            kwargs=kwargs,
            wrappers=wrappers,
            observation_layout=observation_layout,
            observation_scale=observation_scale,
        )


def _make(env_id: str, kwargs: dict[str, Any]) -> gymnasium.Env:
    if env_id.startswith("MinAtar/") and env_id not in gymnasium.registry:
        from minatar.gym import register_envs

        register_envs()
    try:
        return gymnasium.make(env_id, max_episode_steps=-1, disable_env_checker=True, **kwargs)
    except Exception as error:  # Constructors refuse their arguments in every way.
        given = "".join(f" env.kwargs.{key}={value}" for key, value in kwargs.items())
        raise ConfigError(
            f"env.id={env_id}{given} cannot be made ({describe(error)}). Check env.id and env.kwargs."
        ) from error


def frame_converter(space: gymnasium.Space) -> Callable[[Any], np.ndarray]:
    """A function that copies an observation into a vector or a (height, width, channels) image."""
    if not isinstance(space, spaces.Box):
        return lambda observation: np.array(spaces.flatten(space, observation), np.float32)
    dtype = space.dtype if space.dtype in (np.uint8, np.bool_) else np.float32
    shape = space.shape
    if len(shape) == 1:
        return lambda observation: np.array(observation, dtype)
    if len(shape) == 3 and shape[0] < shape[2] and shape[1] != shape[0]:
        return lambda observation: np.array(np.moveaxis(observation, 0, -1), dtype, order="C")
    if len(shape) == 2 and dtype != np.float32:
        shape = (*shape, 1)
    return lambda observation: np.array(observation, dtype).reshape(shape if len(shape) == 3 else -1)
