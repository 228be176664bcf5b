"""From a configuration to objects. Nothing that this imports knows of Hydra."""

import inspect
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

import gymnasium
import torch
from pydantic import ValidationError

from tandemrl import algorithms, envs, networks, optim
from tandemrl.callbacks import Callback
from tandemrl.config import code
from tandemrl.config.schema import Config, explain, spell
from tandemrl.config.sections import AGENT_KEYS, OWN_KEYS, SHORTHANDS, TARGET, EnvConfig, LearnerConfig
from tandemrl.datasets.location import check_dataset
from tandemrl.errors import ConfigError, describe
from tandemrl.optim.base import Elementwise
from tandemrl.settings import PassiveSettings, Settings
from tandemrl.tandem.learner_spec import LearnerSpec
from tandemrl.tandem.pair import ActivePassivePair
from tandemrl.tandem.passive import Passive
from tandemrl.tandem.schedule import Schedule
from tandemrl.trainer import Trainer

_NETWORKS = {
    kind.name: kind
    for kind in (networks.MLP, networks.MinAtar3D, networks.MinAtar2D, networks.Nature, networks.R2D2)
}
_OPTIMIZERS = {"adam": optim.Adam, "rmsprop": optim.RMSProp}
_ALGORITHMS: dict[str, type[algorithms.Algorithm]] = {
    **dict.fromkeys(("dqn", *SHORTHANDS), algorithms.DQN),
    "sarsa": algorithms.Sarsa,
    "monte_carlo": algorithms.MonteCarlo,
    "qr_dqn": algorithms.QRDQN,
    "distillation": algorithms.Distillation,
    "cql": algorithms.CQL,
    "bcq": algorithms.BCQ,
    "munchausen": algorithms.Munchausen,
    "rem": algorithms.REM,
}
# A torch optimizer's own `weight_decay` may not be decoupled, or not exist.
_OUR_DECAY = "decoupled_decay"
_spaces: dict[str, envs.Space] = {}


def pair(config: Config, passive: Mapping[str, Config], schedule: Schedule) -> ActivePassivePair:
    """The active agent of `config`, with the passive learner of each of `passive`."""
    for each in (each for each in passive.values() if each.passive.dataset):
        check_dataset(each.passive.dataset or "", digest=each.passive.dataset_hash, game=config.env.game)
    return ActivePassivePair(
        partial(make_env, config.env),
        active=learner(config, "active"),
        passive={
            name: Passive(
                learner=learner(each, "passive"),
                **each.passive.model_dump(include=set(PassiveSettings.model_fields)),
            )
            for name, each in passive.items()
        },
        replay=config.replay.plain(),
        epsilon=config.epsilon,
        schedule=schedule,
        collector=config.collector.plain(),
        update_period=config.agent.update_period,
        rescale=config.agent.rescale,
        reward_clip=config.env.reward_clip,
        seed=config.seed,
        space=space(config.env),
    )


def trainer_settings(config: Config) -> dict[str, Any]:
    """The arguments of `Trainer` that the configuration gives."""
    return config.trainer.model_dump() | {"diagnostics": config.logging.diagnostics}


def trainer(config: Config, callbacks: Sequence[Callback] = (), **changes: Any) -> Trainer:
    return Trainer(callbacks=callbacks, **trainer_settings(config) | changes)


def callbacks(config: Config) -> list[Callback]:
    sections = ((f"callbacks.{name}", section) for name, section in config.callbacks.items())
    return [_made(key, *code.load(key, section, Callback)) for key, section in sections]


def make_env(config: EnvConfig) -> envs.Env:
    options = config.model_dump(include={"max_episode_steps", "sticky_actions"}, exclude_none=True)
    env: envs.Env
    if config.is_users:
        env = envs.GymEnv(_made("env", *code.load("env", config.extra, gymnasium.Env)), **options)
    elif config.name == "gym":
        env = envs.GymEnv(config.id or "", kwargs=config.kwargs, **options)
    elif config.name == "atari":
        env = envs.Atari(
            config.game or "", **config.model_dump(include={"all_actions", "terminal_life"}), **options
        )
    elif config.name == "minatar":
        env = envs.MinAtar(config.game or "", **options)
    else:
        env = envs.ClassicControl(config.name, **options)
    env.terminal_cap = config.terminal_cap
    return env


def space(config: EnvConfig) -> envs.Space:
    if (key := config.model_dump_json()) not in _spaces:
        with closing(make_env(config)) as env:
            _spaces[key] = env.space
    return _spaces[key]


def learner(config: Config, role: str) -> LearnerSpec:
    own: LearnerConfig = getattr(config, role)
    parts = {
        key: _merged(getattr(config, key), getattr(own, key)) for key in ("network", "optimizer", "agent")
    }
    for (section, key), value in SHORTHANDS.get(own.name, {}).items() if not own.is_users else ():
        if TARGET in parts[section] and section == "network":
            raise ConfigError(
                f"{role}={own.name} cannot change a network of your own. Build it into the class."
            )
        name = _OUR_DECAY if TARGET in parts[section] else key
        parts[section][name] = getattr(own, value) if isinstance(value, str) else value
    agent = parts["agent"]
    return LearnerSpec(
        network=_network(parts["network"], config.env),
        optimizer=_optimizer(parts["optimizer"]),
        algorithm=_algorithm(role, own, agent),
        **{
            key: agent[key] for key in ("discount", "target_period", "n_step", "reset_period", "reset_layers")
        },
    )


def _network(values: dict[str, Any], env: EnvConfig) -> networks.Blueprint:
    if TARGET in values:
        module, arguments = code.load("network", values, torch.nn.Module)
        return networks.TorchNetwork(
            module=module, dueling=arguments.pop("dueling", False), arguments=arguments
        )
    name = values.pop("name")
    return (networks.default_for(space(env)) if name == "auto" else _NETWORKS[name])(**values)


def _optimizer(values: dict[str, Any]) -> Elementwise | optim.TorchOptimizer:
    if TARGET in values:
        kind, arguments = code.load("optimizer", values, torch.optim.Optimizer)
        ours = {key: arguments.pop(key, 0) for key in ("clip_norm", _OUR_DECAY)}
        return optim.TorchOptimizer(kind=kind, arguments=arguments, **ours)
    return _OPTIMIZERS[values.pop("name")](**values)


def _algorithm(role: str, own: LearnerConfig, agent: dict[str, Any]) -> algorithms.Algorithm:
    if not own.is_users:
        keys = set() if own.name in SHORTHANDS else set(OWN_KEYS.get(own.name, ()))
        shared = {key: agent[key] for key in ("loss", "double") if key in AGENT_KEYS[own.name]}
        return _ALGORITHMS[own.name](**own.model_dump(include=keys, exclude_none=True), **shared)
    kind, arguments = code.load(role, own.extra, algorithms.Algorithm)
    theirs = (each for each in kind.__mro__ if not each.__module__.startswith("tandemrl."))
    settled = {*arguments, *(key for each in theirs for key in inspect.get_annotations(each))}
    for key in ("loss", "double"):
        if key in kind.model_fields and key not in settled:
            arguments[key] = agent[key]
        elif (value := getattr(own.agent, key)) is not None:
            raise ConfigError(
                f"{role}.agent.{key}={spell(value)} is unused: {kind.__name__} has no {key}, or sets its "
                "own. Remove it."
            )
    return _made(role, kind, arguments)


def _made(key: str, kind: type, arguments: dict[str, Any]) -> Any:
    try:
        return kind(**arguments)
    except ValidationError as error:
        raise ConfigError(explain(error, f"{key}.")) from None
    except Exception as error:  # Constructors refuse their arguments in every way.
        given = "".join(f" {key}.{name}={spell(value)}" for name, value in arguments.items())
        raise ConfigError(
            f"{key}.{TARGET}={kind.__module__}.{kind.__name__}{given} cannot be made ({describe(error)}). "
            "Correct the class, or its settings."
        ) from error


def _merged(shared: Settings, own: Settings) -> dict[str, Any]:
    """A learner's own values over the shared ones. An option of its own starts from that option's."""
    values, common = (each.model_dump(exclude_none=True) | (each.model_extra or {}) for each in (own, shared))
    return values if "name" in values else common | values
