"""From a configuration to objects. Nothing that this imports knows of Hydra."""

from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from typing import Any

from pydantic import ValidationError

from tandemrl import algorithms, envs, networks, optim
from tandemrl.callbacks import Callback
from tandemrl.config import classes, code
from tandemrl.config.options import TARGET
from tandemrl.config.schema import Config, explain, spell
from tandemrl.config.sections import EnvConfig, LearnerConfig, OwnAgentConfig
from tandemrl.datasets.location import check_dataset
from tandemrl.errors import ConfigError, describe
from tandemrl.settings import PassiveSettings
from tandemrl.tandem.learner_spec import LearnerSpec
from tandemrl.tandem.pair import ActivePassivePair
from tandemrl.tandem.passive import Passive
from tandemrl.tandem.schedule import Schedule

_spaces: dict[str, envs.Space] = {}


def pair(config: Config, passive: Mapping[str, Config], schedule: Schedule) -> ActivePassivePair:
    """The active agent of `config`, with the passive learner of each of `passive`."""
    for each in passive.values():
        if each.passive.dataset:
            check_dataset(each.passive.dataset, digest=each.passive.dataset_hash, game=config.env.game)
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


def callbacks(config: Config) -> list[Callback]:
    sections = {f"callbacks.{name}": section for name, section in config.callbacks.items()}
    return [_made(key, classes.find(key, each), classes.arguments(each)) for key, each in sections.items()]


def make_env(config: EnvConfig) -> envs.Env:
    code.check_env(config.id, config.extra.get(TARGET), config.module_hash)
    kind, arguments = classes.find("env", config.model_dump()), config.arguments
    ours = config.model_dump(
        include={"max_episode_steps", "sticky_actions", "terminal_cap"}, exclude_none=True
    )
    for key, value in classes.take_adapters("env", arguments).items():
        if value not in ("auto", []):  # Only Gymnasium's environments have these settings.
            ours[key] = [_wrapper(each) for each in value] if key == "wrappers" else value
    if classes.is_adapted("env", kind):
        return envs.GymEnv(partial(_made, "env", kind, arguments), **ours)
    return _made("env", kind, ours | arguments)


def space(config: EnvConfig) -> envs.Space:
    if (key := config.model_dump_json()) not in _spaces:
        with closing(make_env(config)) as env:
            _spaces[key] = env.space
    return _spaces[key]


def learner(config: Config, role: str) -> LearnerSpec:
    own: LearnerConfig = getattr(config, role)
    agent = config.of_learner(role, "agent")
    return LearnerSpec(
        network=_network(config.of_learner(role, "network")),
        optimizer=_optimizer(config.of_learner(role, "optimizer")),
        algorithm=_algorithm(role, own, agent),
        **{key: agent[key] for key in agent.keys() & LearnerSpec.model_fields.keys()},
    )


def _wrapper(section: dict[str, Any]) -> Callable[[Any], Any]:
    return partial(classes.find(code.WRAPPERS, section), **classes.arguments(section))


def _network(section: dict[str, Any]) -> networks.Blueprint:
    kind, arguments = classes.find("network", section), classes.arguments(section)
    if classes.is_adapted("network", kind):
        ours = classes.take_adapters("network", arguments)
        kind, arguments = networks.TorchNetwork, {"module": kind, "arguments": arguments} | ours
    return _made("network", kind, arguments)


def _optimizer(section: dict[str, Any]) -> Any:
    kind, arguments = classes.find("optimizer", section), classes.arguments(section)
    if classes.is_adapted("optimizer", kind):
        ours = classes.take_adapters("optimizer", arguments)
        kind, arguments = optim.TorchOptimizer, {"kind": kind, "arguments": arguments} | ours
    return _made("optimizer", kind, arguments)


def _algorithm(role: str, own: LearnerConfig, agent: dict[str, Any]) -> algorithms.Algorithm:
    kind = classes.find(role, own.model_dump())
    shared = {key: agent[key] for key in classes.follows_agent(kind)}
    algorithm: algorithms.Algorithm = _made(role, kind, shared | own.arguments)
    classes.check_implied(role, own, algorithm)
    read = classes.agent_keys(kind) - (own.arguments.keys() & shared.keys())
    for key in OwnAgentConfig.model_fields.keys() - read:
        if (value := getattr(own.agent, key)) is not None:
            raise ConfigError(f"{role}.agent.{key}={spell(value)} is unused by {role}={own.name}. Remove it.")
    return algorithm


def _made(key: str, kind: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    try:
        return kind(**arguments)
    except ValidationError as error:
        raise ConfigError(explain(error, f"{key}.")) from None
    except ConfigError:
        raise
    except Exception as error:  # Constructors refuse their arguments in every way.
        given = "".join(f" {key}.{name}={spell(value)}" for name, value in arguments.items())
        raise ConfigError(
            f"{key}.{TARGET}={kind.__module__}.{getattr(kind, '__name__', kind)}{given} cannot be made "
            f"({describe(error)}). Correct it, or its settings."
        ) from error
