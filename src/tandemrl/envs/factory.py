"""The user's function that makes environments."""

from collections.abc import Callable
from weakref import WeakSet

import gymnasium

from tandemrl.envs.base import Env
from tandemrl.envs.global_generators import same_draws
from tandemrl.envs.gym import GymEnv
from tandemrl.errors import ConfigError

_REMEDY = 'Pass a function that makes a new one each time, as in lambda: gymnasium.make("CartPole-v1").'


class Factory:
    """Training and each evaluation episode need their own environment; a shared one would corrupt all."""

    def __init__(self, make: Callable[[], Env | gymnasium.Env]) -> None:
        if not callable(make):
            raise ConfigError(f"env={make} is not a function. {_REMEDY}")
        self.make = make
        self._made: WeakSet[object] = WeakSet()

    def __reduce__(self) -> tuple[type, tuple[object]]:
        return Factory, (self.make,)

    def __call__(self) -> Env:
        with same_draws():
            made = self.make()
        env = made if isinstance(made, Env) else GymEnv(made)
        core = env.unwrapped if isinstance(env, GymEnv) else env
        if core in self._made:
            raise ConfigError(f"env gave the same environment twice. {_REMEDY}")
        self._made.add(core)
        return env
