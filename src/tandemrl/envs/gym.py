"""Any Gymnasium environment with discrete actions."""

import os
import random
import traceback
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from tandemrl.envs import wrappers as wrapping
from tandemrl.envs.base import DEFAULT_EPISODE_CAP, Env, EnvError, Space, Step
from tandemrl.envs.entries import ObservationError, name_of
from tandemrl.envs.global_generators import same_draws, seed_globals
from tandemrl.envs.observations import Layout, ObservationReader, Scale, is_input, leaves
from tandemrl.envs.wrappers import Wrapper
from tandemrl.errors import ConfigError, describe
from tandemrl.settings import Count, Fraction
from tandemrl.utils.seeding import derive_seed

_LARGEST_REWARD = float(np.finfo(np.float32).max)


class GymEnv(Env):
    """Checks all that the environment gives, and seeds the global generators for it.

    Args:
        source: A registered id (`module:Name-v0` imports `module` first), a function that makes a Gymnasium
            environment, or a new one.
        max_episode_steps: Replaces the registered time limit. With neither, the cap is 27,000.
        sticky_actions: Probability that a step repeats the previous action.
        kwargs: Passed to the constructor of a registered environment, or to the function.
        wrappers: Functions from an environment to an environment, applied in this order.
        observation_layout, observation_scale: See `docs/environments.md`.

    Attributes:
        wrapped, unwrapped: The Gymnasium environment, with and without its wrappers.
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
        with same_draws():
            # Some wrappers read the time limit. Without wrappers, `Env.step` alone applies it.
            env = _make(source, kwargs or {}, time_limit=max_episode_steps if wrappers else -1)
            self.name = source if isinstance(source, str) else _name(env)
            for wrapper in wrappers:
                env = _wrap(env, wrapper)
        self.wrapped, self.unwrapped = env, env.unwrapped
        super().__init__(self._cap(max_episode_steps), sticky_actions, terminal_cap)
        wrapping.refuse_running_statistics(env)
        actions = self._actions()
        self._check_entries(observation_layout)
        self._reader = reader = ObservationReader(
            env.observation_space,
            layout=observation_layout,
            scale=observation_scale,
            stacked=wrapping.stacks_frames(env),
            codes=wrapping.gives_codes(env),
        )
        self.space = Space(
            frame=reader.frame,
            dtype=reader.dtype,
            actions=int(actions.n),
            scale=reader.scale,
            episode_cap=self.max_episode_steps,
            seeds_globals=not wrapping.is_stock(env),
            parts=reader.parts,
            reader=reader,
        )
        self._first_action, self._global_seed = int(actions.start), 0
        self._sticky, self._random, self._last_action = sticky_actions, random.Random(0), -1
        self._is_minatar = type(env.unwrapped).__module__ == "minatar.gym"

    def _cap(self, asked: int | None) -> int:
        limit = wrapping.time_limit(self.wrapped)
        if asked is None:
            registered = self.unwrapped.spec and gymnasium.registry.get(self.unwrapped.spec.id)
            return limit or (registered.max_episode_steps if registered else None) or DEFAULT_EPISODE_CAP
        if limit and asked > limit:
            raise ConfigError(
                f"env.max_episode_steps={asked} has no effect, since a TimeLimit wrapper cuts "
                f"{self.name} after {limit} steps. Remove that: gymnasium.make(..., max_episode_steps=-1)."
            )
        return asked

    def _actions(self) -> spaces.Discrete:
        for name in ("observation_space", "action_space"):
            if not isinstance(getattr(self.wrapped, name, None), spaces.Space):
                raise ConfigError(
                    f"The environment {self.name} has no {name} from gymnasium.spaces. Give it one."
                )
        if not isinstance(actions := self.wrapped.action_space, spaces.Discrete):
            raise ConfigError(
                f"The environment {self.name} has the actions {actions}, but Q-learning needs discrete ones, "
                "not continuous or compound. Choose an environment with a Discrete action space, or make "
                "them discrete in env.wrappers, as Gymnasium's DiscretizeAction does."
            )
        return actions

    def _check_entries(self, layout: Layout) -> None:
        """Refuse an entry that cannot be a network's input, and say how to drop it."""
        space = self.wrapped.observation_space
        unfit = {
            path: leaf
            for path, leaf in leaves(space)
            if not is_input(leaf) and not (layout == "guess" and _is_flattenable(leaf))
        }
        if not unfit:
            return
        (path, leaf), *_ = unfit.items()
        kept = sorted({each[0] for each, _ in leaves(space) if each} - {each[0] for each in unfit if each})
        if path == ("mission",) and wrapping.is_minigrid(self.wrapped):
            remedy = "Keep only the image, with 'env.wrappers=[minigrid.wrappers.ImgObsWrapper]'"
        elif kept:
            wrapper = (
                f"_target_:gymnasium.wrappers.FilterObservation,filter_keys:[{','.join(map(str, kept))}]"
            )
            remedy = f"Drop it with 'env.wrappers=[{{{wrapper}}}]'"
        else:
            remedy = "Turn it into a Box with a wrapper of your own, in env.wrappers"
        raise ConfigError(
            f"The {name_of(path)} of {self.name} is a {type(leaf).__name__}, which cannot be a network's "
            f"input: that takes arrays and discrete values of a fixed size. {remedy}."
        )

    def _reset(self, seed: int | None) -> np.ndarray:
        self._last_action = -1
        if self._sticky and seed is not None:
            self._random.seed(derive_seed(seed, "sticky actions"))
        if self._is_minatar:  # Its own sticky action survives a seeded reset.
            self.unwrapped.game.last_action = 0  # type: ignore[attr-defined]
        if self.space.seeds_globals:
            if seed is not None:
                self._global_seed = derive_seed(seed, "global generators") >> 1
            self._seed_globals()
        try:
            started = self.wrapped.reset(seed=None if seed is None else seed % 2**31)
        except Exception as error:
            raise EnvError(
                f"The environment {self.name} failed in reset(seed=...): {_located(error)}. Its reset must "
                "take the keywords seed and options, and return an observation and a dictionary."
            ) from error
        # Old gym's reset gives the observation alone.
        has_info = isinstance(started, tuple) and len(started) == 2 and isinstance(started[1], dict | None)
        try:
            return self._reader.read(started[0] if has_info else started)
        except ObservationError as error:
            raise EnvError(f"At a reset, the environment {self.name} gave {error}") from None

    def _seed_globals(self) -> None:
        """Anew for each call, so that nothing that runs between two steps can affect the episode."""
        self._global_seed += 1
        seed_globals(self._global_seed)

    def _step(self, action: int) -> Step:
        if self._sticky:
            if self._last_action >= 0 and self._random.random() < self._sticky:
                action = self._last_action
            self._last_action = action
        return self._play(action + self._first_action)

    def _play(self, action: int) -> Step:
        if self.space.seeds_globals:
            self._seed_globals()
        try:
            outcome = self.wrapped.step(action)
        except Exception as error:
            raise self._fault(
                f"failed on the action {action}: {_located(error)}. Correct its step, which must accept "
                "every action in every state: action masks are ignored."
            ) from error
        try:
            observation, reward, terminated, truncated, _ = outcome
            continues, ended = not terminated, bool(terminated or truncated)
        except (TypeError, ValueError):
            observation, reward, continues, ended = self._from_old_gym(outcome)
        if type(reward) is not float:
            reward = self._number(reward)
        if not abs(reward) <= _LARGEST_REWARD:
            raise self._fault(
                f"gave the reward {reward} for the action {action}. Keep rewards finite, and within "
                "float32's range."
            )
        try:
            return self._reader.read(observation), reward, continues, ended
        except ObservationError as error:
            raise self._fault(f"gave {error}") from None

    def _from_old_gym(self, outcome: Any) -> Step:
        """Its step has one flag, and marks a truncation in the dictionary."""
        match outcome:
            case observation, reward, done, dict(info) if np.size(done) == 1:
                return observation, reward, not done or bool(info.get("TimeLimit.truncated")), bool(done)
        raise self._fault(
            f"returned {' '.join(repr(outcome).split()):.80} from step. Return an observation, a reward, two "
            "booleans (terminated and truncated) and a dictionary."
        )

    def _number(self, reward: Any) -> float:
        try:
            return float(reward.item() if isinstance(reward, np.ndarray) else reward)
        except (TypeError, ValueError, OverflowError, RuntimeError):
            raise self._fault(f"gave the reward {reward!r:.60}. Return one number.") from None

    def _fault(self, what: str) -> EnvError:
        return EnvError(f"At step {self._steps + 1:,} of an episode, the environment {self.name} {what}")

    def picture(self, observation: np.ndarray) -> np.ndarray | None:
        if "rgb_array" not in self.unwrapped.metadata.get("render_modes", ()) or self._is_minatar:
            return super().picture(observation)
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")  # Or pygame looks for a screen.
        self.unwrapped.render_mode = "rgb_array"
        return np.asarray(self.unwrapped.render())

    def close(self) -> None:
        self.wrapped.close()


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


def _make(source: Any, kwargs: dict[str, Any], *, time_limit: int | None) -> gymnasium.Env:
    given = "".join(f" env.kwargs.{key}={value}" for key, value in kwargs.items())
    env = source
    if isinstance(source, str):
        if source.startswith("MinAtar/") and source not in gymnasium.registry:
            from minatar.gym import register_envs

            register_envs()
        try:
            env = gymnasium.make(source, max_episode_steps=time_limit, disable_env_checker=True, **kwargs)
        except Exception as error:  # Constructors refuse their arguments in every way.
            raise ConfigError(
                f"env.id={source}{given} cannot be made ({describe(error)}). Check env.id and env.kwargs."
            ) from error
    elif callable(source) and not isinstance(source, gymnasium.Env):
        env = _call(f"The environment {_function_name(source)}", source, **kwargs)
    if not isinstance(env, gymnasium.Env):
        raise ConfigError(
            f"The environment is a {type(env).__module__}.{type(env).__name__}, not a gymnasium.Env. Give "
            "one environment, derived from that class. The package shimmy converts those of old gym."
        )
    return env


def _wrap(env: gymnasium.Env, wrapper: Wrapper) -> gymnasium.Env:
    name = f"The wrapper {_function_name(wrapper)} of env.wrappers"
    if not isinstance(wrapped := _call(name, wrapper, env), gymnasium.Env):
        raise ConfigError(f"{name} returns {wrapped!r:.60}. It must return a Gymnasium environment.")
    return wrapped


def _call(name: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    try:
        return function(*args, **kwargs)
    except ConfigError:
        raise
    except Exception as error:  # Constructors refuse their arguments in every way.
        raise ConfigError(
            f"{name} cannot be made: {_located(error)}. Correct it, or its arguments."
        ) from error


def _function_name(function: Any) -> str:
    function = getattr(function, "func", function)  # Of a `partial`.
    return getattr(function, "__name__", repr(function))


def _name(env: gymnasium.Env) -> str:
    core = env.unwrapped
    return core.spec.id if core.spec else f"{type(core).__module__}.{type(core).__name__}"


def _located(error: Exception) -> str:
    """The error and, unless our call itself was wrong, the line that raised it."""
    _, *frames = traceback.extract_tb(error.__traceback__)
    place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return describe(error).rstrip(".") + place


def _is_flattenable(space: spaces.Space) -> bool:
    try:
        return space.is_np_flattenable
    except NotImplementedError:
        return False
