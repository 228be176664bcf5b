"""An option's class, whose fields or constructor parameters are its settings. This imports torch."""

import inspect
from collections.abc import Collection
from functools import cache
from typing import Any

import gymnasium
import torch
from pydantic import BaseModel, ValidationError, create_model

from tandemrl import algorithms, envs, networks, optim
from tandemrl.callbacks import Callback
from tandemrl.config import code
from tandemrl.config.options import CODE, PARTS, ROLES, TARGET, built_in, select
from tandemrl.config.schema import Config, explain, spell
from tandemrl.config.sections import EnvConfig, LearnerConfig, OwnAgentConfig
from tandemrl.errors import ConfigError
from tandemrl.settings import Settings

# The classes of each group. A library's class is run by an adapter of ours, which has further settings.
_BASES: dict[str, type] = {
    "env": envs.Env,
    "network": networks.Blueprint,
    "optimizer": optim.Optimizer,
    "callbacks": Callback,
    **dict.fromkeys(ROLES, algorithms.Algorithm),
}
_LIBRARY_BASES: dict[str, type] = {
    "env": gymnasium.Env,
    "network": torch.nn.Module,
    "optimizer": torch.optim.Optimizer,
}
_ADAPTER_KEYS = {
    "env": ("wrappers", "observation_layout", "observation_scale"),
    "network": tuple(networks.Blueprint.model_fields),
    "optimizer": tuple(optim.Optimizer.model_fields),
}
# The leading arguments of a library's class that its adapter gives: the shapes, or the parameters.
_GIVEN = {"network": 2, "optimizer": 1}
_FOLLOW_AGENT = ("loss", "double")


def find(key: str, section: dict[str, Any]) -> Any:
    """The class that the section at `key` names. An environment or a wrapper may be a function."""
    if TARGET not in section:
        section = built_in(key)[section["name"]]
    found, group = code.load(key, section), _group(key)
    bases = tuple(each[group] for each in (_LIBRARY_BASES, _BASES) if group in each)
    is_class = isinstance(found, type)
    if key.startswith("env") and callable(found) and (key == code.WRAPPERS or not is_class):
        return found
    if not (is_class and issubclass(found, bases)):
        base = bases[0] if bases else gymnasium.Wrapper
        raise ConfigError(
            f"{code.named(key, section[TARGET])} is not a subclass of {base.__module__.partition('.')[0]}'s "
            f"{base.__name__}. Derive it from that."
        )
    return found


def option_name(group: str, kind: type) -> str | None:
    """The name of our option whose class is exactly `kind`."""
    return next((name for name in built_in(group) if find(group, {"name": name}) is kind), None)


def arguments(section: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in section.items() if key not in ("name", TARGET, CODE)}


def is_adapted(key: str, kind: Any) -> bool:
    """Whether it is a Gymnasium environment, a torch module or a torch optimizer."""
    return not (isinstance(kind, type) and issubclass(kind, _BASES[_group(key)]))


def take_adapters(key: str, values: dict[str, Any]) -> dict[str, Any]:
    """Remove from `values` the settings that go to an adapter, and return them."""
    return {name: values.pop(name) for name in _ADAPTER_KEYS[key] if name in values}


def settings_of(key: str, kind: Any) -> set[str] | None:
    """The names of the class's settings. None: it takes any."""
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        return set(kind.model_fields)
    parameters, group = list(inspect.signature(kind).parameters.values()), _group(key)
    if any(each.kind is each.VAR_KEYWORD for each in parameters):
        return None
    names = [each.name for each in parameters]
    return {*names[_GIVEN.get(group, 0) :], *_ADAPTER_KEYS[group]} if is_adapted(key, kind) else set(names)


def declarer(kind: type, field: str) -> type:
    """The class, among `kind` and its bases, whose declaration of the field counts."""
    return next((each for each in kind.__mro__ if field in inspect.get_annotations(each)), kind)


def follows_agent(kind: type[algorithms.Algorithm]) -> set[str]:
    """Which of `loss` and `double` the algorithm takes from `agent`: those that it inherits from ours."""
    found = set()
    for key in kind.model_fields.keys() & _FOLLOW_AGENT:
        if any(
            issubclass(find("passive", {"name": name}), declarer(kind, key)) for name in built_in("passive")
        ):
            found.add(key)
    return found


def agent_keys(kind: type[algorithms.Algorithm]) -> set[str]:
    """The keys of a learner's `agent` that have an effect with this algorithm."""
    return (OwnAgentConfig.model_fields.keys() - _FOLLOW_AGENT | follows_agent(kind)) - set(kind.ignores)


def checked(config: Config, *, given: Collection[str] = ()) -> Config:
    """The job with the values of our options as their classes read them. `build` checks the user's.

    `given` are the keys that the command sets.
    """
    values = config.plain()
    for key, option in config.options().items():
        whole = option if option.name else getattr(config, _group(key))
        if whole.is_users or not (option.name or option.extra):
            continue
        valid = _validated(key, str(whole.name), whole.arguments | option.arguments)
        select(values, key).update(valid if option.name else {name: valid[name] for name in option.arguments})
    config = Config.parse(values)
    for role in ROLES:
        own = getattr(config, role)
        if not own.is_users:
            check_implied(role, own, find(role, {"name": own.name})(**own.arguments), given)
        for part in (*PARTS, "agent"):
            _check_nulls(f"{role}.{part}", values[role].get(part, {}), values[part])
    return config


def check_implied(
    role: str, own: LearnerConfig, algorithm: algorithms.Algorithm, given: Collection[str] = ()
) -> None:
    """Refuse a value for this learner that its algorithm would replace. One that is off may be a default."""
    for key, implied in algorithm.implied_settings.items():
        part, _, name = key.partition(".")
        value = getattr(getattr(own, part), name, None)
        if value != implied and (value or f"{role}.{key}" in given):
            raise ConfigError(f"{role}.{key}={spell(value)} is set by {role}={own.name}. Remove it.")


def _check_nulls(key: str, own: dict[str, Any], shared: dict[str, Any]) -> None:
    """In a section that amends the shared one, null means the shared value, and so would be ignored."""
    part = _group(key)
    for name, value in own.items():
        if value is None and "name" not in own and shared.get(name) is not None:
            raise ConfigError(
                f"{key}.{name}=null would leave {part}.{name}={spell(shared[name])} in place. Give a value, "
                "or set the other learner's alone."
            )


def _validated(key: str, name: str, given: dict[str, Any]) -> dict[str, Any]:
    """`given`, and the class's defaults for any key of our option's file that it lacks."""
    model = _model(find(key, {"name": name}))
    for setting in given.keys() - model.model_fields.keys():
        others = any(setting in option for option in built_in(key).values())
        fault = (
            f"does not apply to {key}={name}. Remove it." if others else "is not a setting. Correct its name."
        )
        raise ConfigError(f"{key}.{setting}={spell(given[setting])} {fault}")
    as_typed = {"wrappers": given["wrappers"]} if key == "env" and "wrappers" in given else {}
    try:
        valid = model(**{setting: value for setting, value in given.items() if setting not in as_typed})
    except ValidationError as error:
        raise ConfigError(explain(error, f"{key}.")) from None
    listed = built_in(key)[name].keys() - EnvConfig.model_fields.keys()
    return valid.model_dump(mode="json", include={*given, *listed}) | as_typed


@cache
def _model(kind: type) -> type[BaseModel]:
    if issubclass(kind, BaseModel):
        return kind
    fields: dict[str, Any] = {
        name: (each.annotation, ... if each.default is each.empty else each.default)
        for name, each in inspect.signature(kind, eval_str=True).parameters.items()
    }
    return create_model(kind.__name__, __base__=Settings, **fields)


def _group(key: str) -> str:
    return "callbacks" if key.startswith("callbacks.") else key.rpartition(".")[2]
