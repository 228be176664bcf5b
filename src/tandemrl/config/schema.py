"""One job's settings, as in its `config.yaml`."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, ValidationError, ValidationInfo, field_validator, model_validator

from tandemrl import games
from tandemrl.errors import ConfigError
from tandemrl.schedule import Schedule
from tandemrl.settings import (
    Count,
    Decay,
    Depth,
    Epsilon,
    Fraction,
    Loss,
    PassiveSettings,
    Positive,
    Quantiles,
    ReplaySettings,
    Settings,
    Targets,
    TrainerSettings,
    Whole,
    Width,
)

# These may change while a job stays the same job. Any other key, a new one too, is part of its identity.
NOT_IDENTITY = (
    "output_dir",
    "trainer.iterations",
    "trainer.device",
    "trainer.threads",
    "schedule.fork_from",
    "checkpoint",
    "logging",
    "sweep",
)
# The keys of `agent` that each algorithm reads.
AGENT_KEYS = {
    "dqn": ("discount", "loss", "double", "target_period"),
    "sarsa": ("discount", "loss", "target_period"),
    "qr_dqn": ("discount", "target_period"),
    "monte_carlo": ("discount",),
    "distillation": (),
}
# Keys that only some options have.
_OPTIONS_WITH = {
    "game": ("atari", "minatar"),
    **dict.fromkeys(("id", "kwargs"), ("gym",)),
    **dict.fromkeys(("beta1", "beta2"), ("adam",)),
    "decay": ("rmsprop",),
    "targets": ("dqn",),
    **dict.fromkeys(("quantiles", "kappa"), ("qr_dqn",)),
}


class EnvConfig(Settings):
    name: Literal["cartpole", "acrobot", "mountaincar", "lunarlander", "minatar", "atari", "gym"]
    game: Annotated[str, BeforeValidator(str)] | None = None
    id: str | None = None
    kwargs: dict[str, Any] | None = None
    max_episode_steps: Count | None = None
    sticky_actions: Fraction = 0.0
    reward_clip: Positive | None = None
    terminal_cap: bool = False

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


class NetworkConfig(Settings):
    name: Literal["auto", "mlp", "minatar", "minatar_2d", "nature"] | None = None
    width: Width | None = None
    depth: Depth | None = None


class OptimizerConfig(Settings):
    name: Literal["adam", "rmsprop"] | None = None
    lr: Positive | None = None
    eps: Positive | None = None
    beta1: Decay | None = None
    beta2: Decay | None = None
    decay: Decay | None = None


class OwnAgentConfig(Settings):
    discount: Fraction | None = None
    loss: Loss | None = None
    double: bool | None = None
    target_period: Count | None = None


class AgentConfig(Settings):
    discount: Fraction
    loss: Loss
    double: bool
    update_period: Count
    target_period: Count


class LearnerConfig(Settings):
    """An algorithm's own settings, and what this learner has in place of the shared ones."""

    name: Literal["dqn", "sarsa", "monte_carlo", "qr_dqn", "distillation"] = "dqn"
    targets: Targets | None = None
    quantiles: Quantiles | None = None
    kappa: Positive | None = None
    network: NetworkConfig = NetworkConfig()
    optimizer: OptimizerConfig = OptimizerConfig()
    agent: OwnAgentConfig = OwnAgentConfig()


class PassiveConfig(PassiveSettings, LearnerConfig):
    pass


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


class Config(Settings):
    seed: Whole
    output_dir: str | None = None
    env: EnvConfig
    network: NetworkConfig
    optimizer: OptimizerConfig
    agent: AgentConfig
    epsilon: Epsilon
    replay: ReplaySettings
    active: LearnerConfig
    passive: PassiveConfig
    schedule: ScheduleConfig
    trainer: TrainerSettings
    checkpoint: CheckpointConfig = CheckpointConfig()
    logging: LoggingConfig = LoggingConfig()
    sweep: SweepConfig = SweepConfig()

    @model_validator(mode="after")
    def _keys_suit_their_options(self) -> Self:
        """Typed keys have been checked by now; those in a preset have not."""
        sections: dict[str, tuple[Settings, str | None]] = {
            "env": (self.env, self.env.name),
            "optimizer": (self.optimizer, self.optimizer.name),
        }
        for role, own in (("active", self.active), ("passive", self.passive)):
            sections[role] = own, own.name
            sections[f"{role}.optimizer"] = own.optimizer, own.optimizer.name or self.optimizer.name
            for key, value in own.agent.model_dump(exclude_none=True).items():
                if key not in AGENT_KEYS[own.name]:
                    raise ConfigError(
                        f"{role}.agent.{key}={spell(value)} is unused by {role}={own.name}. Remove it."
                    )
        for section, (settings, name) in sections.items():
            for key in settings.model_fields_set:
                value = getattr(settings, key)
                if value is not None and name not in _OPTIONS_WITH.get(key, (name,)):
                    raise ConfigError(
                        f"{section}.{key}={spell(value)} does not apply to {section}={name}. Remove it."
                    )
                if value is None and isinstance(settings, OptimizerConfig):
                    raise ConfigError(f"{section}.{key}=null is not a value. Give a number, or leave it out.")
        return self

    @classmethod
    def parse(cls, values: Any) -> "Config":
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise ConfigError(_explain(error)) from None

    def plain(self) -> dict[str, Any]:
        """What `parse` takes."""
        return self.model_dump(exclude_unset=True)

    def updated(self, section: str, **values: Any) -> "Config":
        plain = self.plain()
        return Config.parse(plain | {section: plain.get(section, {}) | values})

    def settings(self, *, without: Iterable[str] = ()) -> dict[str, Any]:
        """Values by dotted key, less the keys and sections in `without`."""
        prefixes = tuple(f"{key}." for key in without)
        flat = flatten(self.model_dump(exclude_none=True))
        return {key: value for key, value in flat.items() if not f"{key}.".startswith(prefixes)}

    def digest(self, *, without: Iterable[str] = NOT_IDENTITY) -> str:
        """Equal for configurations that differ only in `without`. By default, the job's identity."""
        text = json.dumps(self.settings(without=without), sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()

    def differences(self, stored: "Config", *, without: Iterable[str] = NOT_IDENTITY) -> list[str]:
        new, old = self.settings(without=without), stored.settings(without=without)
        return [
            f"{key}={spell(new.get(key))} (stored: {spell(old.get(key))})"
            for key in new | old
            if new.get(key) != old.get(key)
        ]

    @property
    def window(self) -> int:
        """How many of the active agent's newest transitions this job needs."""
        return max(self.replay.capacity, self.passive.replay_capacity or 0)


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def spell(value: Any) -> str:
    """`value` as it is typed in an override."""
    return json.dumps(value) if value is None or isinstance(value, bool) else str(value)


def _explain(error: ValidationError) -> str:
    lines = []
    for fault in error.errors():
        key, cause = ".".join(map(str, fault["loc"])), fault.get("ctx", {}).get("error")
        if isinstance(cause, ConfigError):
            lines.append(str(cause))
        elif fault["type"] == "extra_forbidden":
            lines.append(f"{key}={spell(fault['input'])} is not a setting. Remove it, or correct its name.")
        elif fault["type"] == "missing":
            lines.append(f"{key} is missing. Set it.")
        else:
            if key == "trainer.device":
                cause = "it should be auto, cpu, cuda or cuda:N"
            rule = str(cause or fault["msg"]).replace("Input should", "it should")
            lines.append(f"{key}={spell(fault['input'])} is not valid: {rule}.")
    return "\n".join(lines)
