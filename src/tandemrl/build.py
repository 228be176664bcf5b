"""From a configuration to objects. Nothing that this imports knows of Hydra."""

from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any

from tandemrl import algorithms, envs, networks, optim
from tandemrl.callbacks import Callback
from tandemrl.config.schema import AGENT_KEYS, Config, EnvConfig, LearnerConfig
from tandemrl.learner import LearnerSpec
from tandemrl.pair import ActivePassivePair
from tandemrl.passive import Passive
from tandemrl.schedule import Schedule
from tandemrl.settings import PassiveSettings, Settings
from tandemrl.trainer import Trainer

_NETWORKS = {k.name: k for k in (networks.MLP, networks.MinAtar3D, networks.MinAtar2D, networks.Nature)}
_OPTIMIZERS = {"adam": optim.Adam, "rmsprop": optim.RMSProp}
_ALGORITHMS: dict[str, type[algorithms.Algorithm]] = {
    "dqn": algorithms.DQN,
    "sarsa": algorithms.Sarsa,
    "monte_carlo": algorithms.MonteCarlo,
    "qr_dqn": algorithms.QRDQN,
    "distillation": algorithms.Distillation,
}
_spaces: dict[str, envs.Space] = {}


def pair(config: Config, passive: Mapping[str, Config], schedule: Schedule) -> ActivePassivePair:
    """The active agent of `config`, with the passive learner of each of `passive`."""
    space = _space(config.env)
    return ActivePassivePair(
        partial(make_env, config.env),
        active=_learner(config, config.active, space),
        passive={
            name: Passive(
                learner=_learner(each, each.passive, space),
                **each.passive.model_dump(include=set(PassiveSettings.model_fields)),
            )
            for name, each in passive.items()
        },
        replay=config.replay,
        epsilon=config.epsilon,
        schedule=schedule,
        update_period=config.agent.update_period,
        reward_clip=config.env.reward_clip,
        seed=config.seed,
        space=space,
    )


def trainer(config: Config, callbacks: Sequence[Callback] = (), **changes: Any) -> Trainer:
    settings = config.trainer.model_dump() | changes
    return Trainer(callbacks=callbacks, diagnostics=config.logging.diagnostics, **settings)


def make_env(config: EnvConfig) -> envs.Env:
    options = config.model_dump(include={"max_episode_steps", "sticky_actions"}, exclude_none=True)
    env: envs.Env
    if config.name == "gym":
        env = envs.GymEnv(config.id or "", kwargs=config.kwargs, **options)
    elif config.name in ("atari", "minatar"):
        env = (envs.Atari if config.name == "atari" else envs.MinAtar)(config.game or "", **options)
    else:
        env = envs.ClassicControl(config.name, **options)
    env.terminal_cap = config.terminal_cap
    return env


def _space(config: EnvConfig) -> envs.Space:
    if (key := config.model_dump_json()) not in _spaces:
        with closing(make_env(config)) as env:
            _spaces[key] = env.space
    return _spaces[key]


def _learner(config: Config, own: LearnerConfig, space: envs.Space) -> LearnerSpec:
    network, optimizer = _merged(config.network, own.network), _merged(config.optimizer, own.optimizer)
    agent = _merged(config.agent, own.agent)
    name = network.pop("name")
    rule = own.model_dump(include={"targets", "quantiles", "kappa"}, exclude_none=True)
    rule |= {key: agent[key] for key in ("loss", "double") if key in AGENT_KEYS[own.name]}
    return LearnerSpec(
        network=(networks.default_for(space) if name == "auto" else _NETWORKS[name])(**network),
        optimizer=_OPTIMIZERS[optimizer.pop("name")](**optimizer),
        algorithm=_ALGORITHMS[own.name](**rule),
        discount=agent["discount"],
        target_period=agent["target_period"],
    )


def _merged(shared: Settings, own: Settings) -> dict[str, Any]:
    """A learner's own values over the shared ones. An option of its own starts from that option's."""
    values = own.model_dump(exclude_none=True)
    return values if "name" in values else shared.model_dump(exclude_none=True) | values
