"""What an environment's wrappers mean for training."""

import copy
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium
from gymnasium import wrappers
from gymnasium.utils.env_checker import data_equivalence

from tandemrl.envs.global_generators import seed_globals
from tandemrl.errors import ConfigError

Wrapper = Callable[[gymnasium.Env], gymnasium.Env]

_ADDED_BY_MAKE = (wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, wrappers.TimeLimit)


def layers(env: gymnasium.Env) -> Iterator[gymnasium.Env]:
    """Each wrapper from the outermost in, then the environment itself."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env
    yield env


def is_stock(env: gymnasium.Env) -> bool:
    """Whether it is one of Gymnasium's own, which draw from no global generator, as `make` gives it."""
    *outer, core = (type(layer) for layer in layers(env))
    return core.__module__.startswith("gymnasium.envs.") and all(kind in _ADDED_BY_MAKE for kind in outer)


def is_minigrid(env: gymnasium.Env) -> bool:
    return any(kind.__name__ == "MiniGridEnv" for kind in type(env.unwrapped).__mro__)


def gives_codes(env: gymnasium.Env) -> bool:
    """MiniGrid declares its codes of 0 to 10 as bytes, just like the pixels of the wrappers that draw it."""
    drawing = ("RGBImg", "AddRender")
    return is_minigrid(env) and not any(type(layer).__name__.startswith(drawing) for layer in layers(env))


def stacks_frames(env: gymnasium.Env) -> bool:
    """Whether the observations still have the axes that FrameStackObservation gave them."""
    return any(
        isinstance(layer, wrappers.FrameStackObservation)
        and layer.observation_space.shape == env.observation_space.shape
        for layer in layers(env)
    )


def time_limit(env: gymnasium.Env) -> int | None:
    limits = [layer._max_episode_steps for layer in layers(env) if isinstance(layer, wrappers.TimeLimit)]
    return min(limits, default=None)


def refuse_running_statistics(env: gymnasium.Env) -> None:
    """Gymnasium's own normalising wrappers, unless they are frozen."""
    for layer in layers(env):
        normalises = isinstance(layer, wrappers.NormalizeObservation | wrappers.NormalizeReward)
        if normalises and layer.get_wrapper_attr("update_running_mean"):
            raise _keeps_state(layer)


def refuse_lasting_state(env: gymnasium.Env, steps: int) -> None:
    """Any wrapper that plays differently a second time from one seed, although what it wraps does not."""
    for layer in reversed(list(layers(env))):
        if not data_equivalence(_play(layer, steps), _play(layer, steps), exact=True):
            if isinstance(layer, gymnasium.Wrapper):
                raise _keeps_state(layer)
            return


def _play(env: gymnasium.Env, steps: int) -> list[Any]:
    seed_globals(0)
    env.action_space.seed(0)
    played = [copy.deepcopy(env.reset(seed=0)[0])]
    for _ in range(steps):
        observation, reward, terminated, truncated, _ = env.step(env.action_space.sample())
        played += [copy.deepcopy(observation), reward]
        if terminated or truncated:
            played.append(copy.deepcopy(env.reset(seed=len(played))[0]))
    return played


def _keeps_state(wrapper: gymnasium.Env) -> ConfigError:
    return ConfigError(
        f"The wrapper {type(wrapper).__name__} keeps statistics or other state from one episode to the next. "
        "Evaluation would not share that state, and a checkpoint would not hold it. Remove the wrapper, or "
        "use a fixed transformation, such as env.observation_scale or Gymnasium's TransformReward."
    )
