"""The sections of one job's settings. An option's own settings are its class's, and are not repeated here."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from tandemrl.config.options import CODE, TARGET
from tandemrl.errors import ConfigError
from tandemrl.settings import (
    Actors,
    CollectorSettings,
    Count,
    DaskSettings,
    Fraction,
    Lookahead,
    Loss,
    PassiveSettings,
    Positive,
    ReplaySettings,
    Settings,
    Whole,
)
from tandemrl.tandem.schedule import Schedule
from tandemrl.utils import games

Tau = Annotated[Fraction, Field(gt=0)]


class Option(Settings):
    """A group's section: the keys that all its options have, and in `extra` those of the option's class.

    Our classes are found by `name`, so that no run's folder holds our module paths. The user's have a
    `_target_`. A learner's section without a name only amends the shared one.
    """

    model_config = ConfigDict(extra="allow")

    name: str | None = None

    @property
    def extra(self) -> dict[str, Any]:
        return self.model_extra or {}

    @property
    def is_users(self) -> bool:
        return TARGET in self.extra

    @property
    def arguments(self) -> dict[str, Any]:
        return {key: value for key, value in self.extra.items() if key not in (TARGET, CODE)}

    def ours(self, key: str) -> Any:
        """A setting of one of our classes, if it has it. In the user's class, the name may mean anything."""
        return None if self.is_users else self.extra.get(key)


class EnvConfig(Option):
    """`module_hash` is worked out from the user's module in `id`, and from those named as entry points."""

    name: str
    max_episode_steps: Count | None = None
    sticky_actions: Fraction = 0.0
    reward_clip: Positive | None = None
    terminal_cap: bool = False
    module_hash: str | None = None

    @property
    def game(self) -> str | None:
        return self.ours("game")

    @property
    def id(self) -> str | None:
        return self.ours("id")

    @model_validator(mode="after")
    def _names_its_task(self) -> Self:
        if self.name == "gym" and not self.is_users and not self.id:
            raise ConfigError("env=gym needs env.id. Add a Gymnasium id, as in env.id=CartPole-v1.")
        if self.name in ("atari", "minatar") and not self.is_users:
            names = games.MINATAR if self.name == "minatar" else games.atari_games()
            self.extra["game"] = games.canonical_name(str(self.game or "null"), names, key="env.game")
        return self


class OwnAgentConfig(Settings):
    discount: Fraction | None = None
    loss: Loss | None = None
    double: bool | None = None
    target_period: Count | None = None
    tau: Tau | None = None
    n_step: Lookahead | None = None
    reset_period: Whole | None = None
    reset_layers: Whole | None = None


class AgentConfig(Settings):
    discount: Fraction
    loss: Loss
    double: bool
    update_period: Count
    target_period: Count
    tau: Tau | None = None
    n_step: Lookahead = 1
    rescale: bool = False
    reset_period: Whole = 0
    reset_layers: Whole = 0


class LearnerConfig(Option):
    """An algorithm's own settings, and what this learner has in place of the shared ones."""

    name: str = "dqn"
    network: Option = Option()
    optimizer: Option = Option()
    agent: OwnAgentConfig = OwnAgentConfig()


class PassiveConfig(PassiveSettings, LearnerConfig):
    """`dataset_hash` is worked out from the dataset's files."""

    model_config = ConfigDict(extra="allow")

    dataset_hash: str | None = None

    # The keys that do not belong to the algorithm.
    common: ClassVar = ("network", "optimizer", "agent", *PassiveSettings.model_fields, "dataset_hash")

    @property
    def targets(self) -> str | None:
        return self.ours("targets")


class ReplayConfig(ReplaySettings):
    record: bool = False

    def plain(self) -> ReplaySettings:
        return ReplaySettings(**self.model_dump(exclude={"record"}))


class CollectorConfig(Settings):
    name: Literal["embedded", "dask"] = "embedded"
    actors: Actors = 1
    workers: Actors | None = None
    refresh: Count | None = None
    address: str | None = None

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
