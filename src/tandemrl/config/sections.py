"""The sections of one job's settings."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, ConfigDict, Field, ValidationInfo, field_validator, model_validator

from tandemrl.errors import ConfigError
from tandemrl.settings import (
    Actors,
    CollectorSettings,
    Count,
    DaskSettings,
    Decay,
    Depth,
    Fraction,
    Heads,
    Lookahead,
    Loss,
    Memory,
    PassiveSettings,
    Positive,
    Quantiles,
    Real,
    ReplaySettings,
    Settings,
    Size,
    Targets,
    Whole,
    Width,
)
from tandemrl.tandem.schedule import Schedule
from tandemrl.utils import games

# The user's class, and a hash of the code that defines it.
TARGET, CODE = "_target_", "_code_"

_RESETS = ("reset_period", "reset_layers")
_BOOTSTRAPS = ("discount", "target_period", "n_step", *_RESETS)
# The keys of `agent` that each algorithm reads.
AGENT_KEYS = {
    **dict.fromkeys(("dqn", "cql", "layer_norm", "weight_decay"), (*_BOOTSTRAPS, "loss", "double")),
    **dict.fromkeys(("sarsa", "bcq", "munchausen", "rem"), (*_BOOTSTRAPS, "loss")),
    "resets": ("discount", "target_period", "n_step", "loss", "double"),
    "qr_dqn": _BOOTSTRAPS,
    "monte_carlo": ("discount", *_RESETS),
    "distillation": _RESETS,
}
# Each algorithm's own keys.
OWN_KEYS = {
    "dqn": ("targets",),
    "qr_dqn": ("quantiles", "kappa"),
    "cql": ("alpha",),
    "bcq": ("threshold",),
    "munchausen": ("bonus", "temperature", "floor"),
    "rem": ("heads",),
    "weight_decay": ("strength",),
    "resets": ("period", "layers"),
}
# Options that are DQN with another section's keys set, so that a sweep can set them for that option alone.
# By section and key: the option's own key, or the value.
SHORTHANDS: dict[str, dict[tuple[str, str], str | bool]] = {
    "layer_norm": {("network", "layer_norm"): True},
    "weight_decay": {("optimizer", "weight_decay"): "strength"},
    "resets": {("agent", "reset_period"): "period", ("agent", "reset_layers"): "layers"},
}


class Option(Settings):
    """A group's section. With a `_target_`, all keys but the `common` ones go to that class, unchecked."""

    model_config = ConfigDict(extra="allow")

    name: str | None = None

    common: ClassVar[tuple[str, ...]]
    # The built-in options, each with the keys that not all of them have.
    options: ClassVar[dict[str, tuple[str, ...]]]

    @model_validator(mode="wrap")
    @classmethod
    def _set_theirs_aside(cls, values: Any, validate: Any) -> Self:
        if not isinstance(values, dict) or TARGET not in values:
            return validate(values)
        section = validate({key: value for key, value in values.items() if key in ("name", *cls.common)})
        section.model_extra.update((k, v) for k, v in values.items() if k not in ("name", *cls.common))
        return section

    @property
    def extra(self) -> dict[str, Any]:
        return self.model_extra or {}

    @property
    def is_users(self) -> bool:
        return TARGET in self.extra


class EnvConfig(Option):
    name: str
    game: Annotated[str, BeforeValidator(str)] | None = None
    id: str | None = None
    kwargs: dict[str, Any] | None = None
    max_episode_steps: Count | None = None
    sticky_actions: Fraction = 0.0
    reward_clip: Positive | None = None
    terminal_cap: bool = False
    all_actions: bool | None = None
    terminal_life: bool | None = None

    common = ("max_episode_steps", "sticky_actions", "reward_clip", "terminal_cap")
    options: ClassVar = {
        **dict.fromkeys(("cartpole", "acrobot", "mountaincar", "lunarlander"), ()),
        "minatar": ("game",),
        "atari": ("game", "all_actions", "terminal_life"),
        "gym": ("id", "kwargs"),
    }

    @field_validator("game")
    @classmethod
    def _spell_game(cls, game: str | None, info: ValidationInfo) -> str:
        names = games.MINATAR if info.data.get("name") == "minatar" else games.atari_games()
        return games.canonical_name(game or "null", names, key="env.game")

    @model_validator(mode="after")
    def _has_id(self) -> Self:
        if self.name == "gym" and not self.id:
            raise ConfigError("env=gym needs env.id. Add a Gymnasium id, as in env.id=CartPole-v1.")
        return self


class NetworkConfig(Option):
    width: Width | None = None
    depth: Depth | None = None
    memory: Memory | None = None
    dueling: bool | None = None
    layer_norm: bool | None = None

    common = ("dueling",)
    options: ClassVar = {
        **dict.fromkeys(("auto", "mlp", "minatar", "minatar_2d", "nature"), ()),
        "r2d2": ("memory",),
    }


class OptimizerConfig(Option):
    lr: Positive | None = None
    eps: Positive | None = None
    beta1: Decay | None = None
    beta2: Decay | None = None
    decay: Decay | None = None
    weight_decay: Size | None = None
    clip_norm: Size | None = None

    common = ("clip_norm",)
    options: ClassVar = {"adam": ("beta1", "beta2"), "rmsprop": ("decay",)}


class OwnAgentConfig(Settings):
    discount: Fraction | None = None
    loss: Loss | None = None
    double: bool | None = None
    target_period: Count | None = None
    n_step: Lookahead | None = None
    reset_period: Whole | None = None
    reset_layers: Whole | None = None


class AgentConfig(Settings):
    discount: Fraction
    loss: Loss
    double: bool
    update_period: Count
    target_period: Count
    n_step: Lookahead = 1
    rescale: bool = False
    reset_period: Whole = 0
    reset_layers: Whole = 0


class LearnerConfig(Option):
    """An algorithm's own settings, and what this learner has in place of the shared ones."""

    name: str = "dqn"
    targets: Targets | None = None
    quantiles: Quantiles | None = None
    kappa: Positive | None = None
    alpha: Size | None = None
    threshold: Decay | None = None
    bonus: Fraction | None = None
    temperature: Positive | None = None
    floor: Annotated[Real, Field(le=0)] | None = None
    heads: Heads | None = None
    strength: Size | None = None
    period: Count | None = None
    layers: Whole | None = None
    network: NetworkConfig = NetworkConfig()
    optimizer: OptimizerConfig = OptimizerConfig()
    agent: OwnAgentConfig = OwnAgentConfig()

    common: ClassVar[tuple[str, ...]] = ("network", "optimizer", "agent")
    options: ClassVar = {name: OWN_KEYS.get(name, ()) for name in AGENT_KEYS}


class PassiveConfig(PassiveSettings, LearnerConfig):
    """`dataset_hash` is worked out from the dataset's files."""

    model_config = ConfigDict(extra="allow")

    dataset_hash: str | None = None

    common = (*LearnerConfig.common, *PassiveSettings.model_fields, "dataset_hash")


class ReplayConfig(ReplaySettings):
    record: bool = False

    def plain(self) -> ReplaySettings:
        return ReplaySettings(**self.model_dump(exclude={"record"}))


class CollectorConfig(Option):
    name: Literal["embedded", "dask"] = "embedded"
    actors: Actors = 1
    workers: Actors | None = None
    refresh: Annotated[Count, Field(le=10_000)] | None = None
    address: str | None = None

    common = ()
    options: ClassVar = {"embedded": (), "dask": ("workers", "refresh", "address")}

    def plain(self) -> CollectorSettings:
        kind = DaskSettings if self.name == "dask" else CollectorSettings
        return kind(**self.model_dump(exclude={"name"}, exclude_none=True))


class ScheduleConfig(Schedule):
    name: str = "tandem"
    fork_from: str | None = None

    def plain(self) -> Schedule:
        return Schedule(**self.model_dump(exclude={"name", "fork_from"}))


class CheckpointConfig(Settings):
    every_seconds: Positive | None = 60
    keep_replay: bool = True


class LoggingConfig(Settings):
    tensorboard: bool = True
    diagnostics: bool = True


class SweepConfig(Settings):
    group: bool = True
    unforked: bool = False
