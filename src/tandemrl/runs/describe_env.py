"""The section `env` of a pair that was built in Python, from its function that makes environments."""

import inspect
import json
from collections.abc import Callable
from contextlib import closing
from functools import partial
from types import FunctionType, ModuleType
from typing import Any

import gymnasium

from tandemrl import envs
from tandemrl.config import classes, code
from tandemrl.config.options import CODE, TARGET, built_in
from tandemrl.config.sections import EnvConfig
from tandemrl.envs.wrappers import layers
from tandemrl.runs.fingerprint import fingerprint, import_name, instructions, is_library, references
from tandemrl.utils.games import canonical_name

Section = dict[str, Any]

_ADAPTER = {"wrappers": [], "observation_layout": "auto", "observation_scale": "auto"}
_ADDED_BY_MAKE = (
    gymnasium.wrappers.PassiveEnvChecker,
    gymnasium.wrappers.OrderEnforcing,
    gymnasium.wrappers.TimeLimit,
)
# Assignments to an attribute or an item, and calls whose result is dropped.
_SIDE_EFFECTS = ("STORE_ATTR", "STORE_SUBSCR", "STORE_GLOBAL", "POP_TOP")


def env_section(make: Callable[[], Any]) -> Section:
    """By name, id or `_target_` where the command could make the same one; else by a hash of `make`."""
    made = make()
    with closing(made if isinstance(made, envs.Env) else envs.GymEnv(made)) as env:
        section = _by_arguments(env) if _only_constructs(make) else None
        if section is None and made is not env and (target := _target("env", make)):
            section = {"name": "custom"} | target | _ADAPTER
        if section is None:
            parts = [(type(each), _registration(each)) for each in _layers(env)]
            name = getattr(make, "__name__", type(make).__name__)
            hashed = {TARGET: f"__main__.{name}", CODE: fingerprint((make, type(env), parts))}
            section = {"name": getattr(env, "name", type(env).__name__)} | hashed | _ADAPTER
    return section


def is_plain(value: Any) -> bool:
    """Whether a YAML file can hold it."""
    if type(value) is dict:
        return all(type(key) is str and is_plain(item) for key, item in value.items())
    if type(value) in (list, tuple):
        return all(map(is_plain, value))
    return value is None or type(value) in (bool, int, float, str)


def as_yaml(values: Section) -> Section:
    """Plain values, with lists for tuples."""
    return json.loads(json.dumps(values))


def _only_constructs(make: Any, callers: tuple[Any, ...] = ()) -> bool:
    """Whether `make` leaves an environment as it was constructed, so that its arguments say all."""
    if isinstance(make, partial):
        return _only_constructs(make.func)
    if isinstance(make, ModuleType):
        return code.of_gym_id(f"{make.__name__}:") is None
    if isinstance(make, type) or not callable(make) or make in callers:
        return True
    if not isinstance(make, FunctionType):
        return False
    if import_name(make) and is_library(make):
        return True
    return not any(each.opname in _SIDE_EFFECTS for each in instructions(make.__code__)) and all(
        _only_constructs(value, (*callers, make)) for _, value in references(make)
    )


def _by_arguments(env: envs.Env) -> Section | None:
    arguments = env.arguments
    if type(env) in (envs.GymEnv, envs.RegisteredEnv):
        assert isinstance(env, envs.GymEnv)
        return _gymnasium(env, arguments)
    name = classes.option_name("env", type(env))
    if type(env) is envs.ClassicControl:
        name = canonical_name(arguments.pop("task"), built_in("env"), key="env.task")
    if name is None or not is_plain(arguments):
        return None
    return {"name": name} | arguments | {"max_episode_steps": env.max_episode_steps}


def _gymnasium(env: envs.GymEnv, arguments: Section) -> Section | None:
    source = arguments.pop("id" if "id" in arguments else "source")
    kwargs = arguments.pop("kwargs") or {}
    wrappers = [_target(code.WRAPPERS, each) for each in arguments.pop("wrappers")]
    if None in wrappers or not is_plain(arguments) or not is_plain(kwargs):
        return None
    arguments["wrappers"] = wrappers
    if not isinstance(source, str | gymnasium.Env):
        target = _target("env", partial(source, **kwargs))
        return target and {"name": "custom"} | target | arguments
    spec = env.unwrapped.spec
    if spec is None or (registered := gymnasium.registry.get(spec.id)) is None:
        return None
    if isinstance(source, gymnasium.Env):  # As `gymnasium.make` gave it.
        outer = [type(each) for each in layers(source)][:-1]
        kwargs = {
            key: value
            for key, value in spec.kwargs.items()
            if key not in registered.kwargs or repr(value) != repr(registered.kwargs[key])
        }
        if not set(outer) <= {*_ADDED_BY_MAKE} or not is_plain(kwargs) or wrappers:
            return None
        if env.max_episode_steps != registered.max_episode_steps:
            arguments["max_episode_steps"] = env.max_episode_steps
        source = spec.id
    return {"name": "gym"} | _origin(source, env.unwrapped) | {"kwargs": as_yaml(kwargs)} | arguments


def _origin(env_id: str, core: gymnasium.Env) -> Section:
    """The id, and a hash of what it stands for unless Gymnasium or the module that it names says that."""
    if ":" in env_id:
        digest = code.of_gym_id(env_id)
        return {"id": env_id} | ({"module_hash": digest} if digest else {})
    if f'"{env_id}"' in inspect.getsource(gymnasium.envs):
        return {"id": env_id}
    package = type(core).__module__.partition(".")[0]
    if is_library(type(core)) and package not in ("gymnasium", "minatar"):
        env_id = f"{package}:{env_id}"  # Importing the package registers it.
    return {"id": env_id, "module_hash": fingerprint((type(core), _registration(core)))}


def _registration(layer: gymnasium.Env) -> Any:
    """What the id of an environment without its wrappers was registered with."""
    if isinstance(layer, gymnasium.Wrapper) or not layer.spec:
        return None
    spec = gymnasium.registry.get(layer.spec.id)
    return spec and (spec.entry_point, spec.kwargs, spec.max_episode_steps, spec.additional_wrappers)


def _layers(env: envs.Env) -> list[gymnasium.Env]:
    return list(layers(env.wrapped)) if isinstance(env, envs.GymEnv) else []


def _target(key: str, function: Any) -> Section | None:
    """For an importable class or function, or a `partial` of one with plain keywords."""
    arguments: Section = {}
    if isinstance(function, partial) and not function.args:
        function, arguments = function.func, function.keywords
    reserved = {*_ADAPTER, *EnvConfig.model_fields} if key == "env" else {"name"}
    if not (target := import_name(function)) or not is_plain(arguments) or arguments.keys() & reserved:
        return None
    digest = code.fingerprint(key, target)
    hashes = {CODE: digest, "module_hash": code.of_env(None, target) if key == "env" else None}
    return {TARGET: target} | as_yaml(arguments) | {name: each for name, each in hashes.items() if each}
