"""One job's settings, as in its `config.yaml`."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from typing import Any, Self

from pydantic import ValidationError, model_validator

from tandemrl.config.sections import (
    AGENT_KEYS,
    SHORTHANDS,
    TARGET,
    AgentConfig,
    CheckpointConfig,
    CollectorConfig,
    EnvConfig,
    LearnerConfig,
    LoggingConfig,
    NetworkConfig,
    OptimizerConfig,
    Option,
    PassiveConfig,
    ReplayConfig,
    ScheduleConfig,
    SweepConfig,
)
from tandemrl.errors import ConfigError, suggestion
from tandemrl.settings import Epsilon, Settings, TrainerSettings, Whole

# These may change while a job stays the same job. Any other key, a new one too, is part of its identity.
NOT_IDENTITY = (
    "output_dir",
    "trainer.iterations",
    "trainer.device",
    "trainer.threads",
    "schedule.fork_from",
    "collector.address",
    "collector.workers",
    "checkpoint",
    "logging",
    "sweep",
)
# What an option has unless it says otherwise. Runs of format 1 say nothing of these.
_UNLESS_SET: dict[str, dict[str, Any]] = {
    "network": {"dueling": False, "layer_norm": False},
    "optimizer": {"weight_decay": 0.0, "clip_norm": 0.0},
    "env": {"all_actions": False, "terminal_life": True},
}


class Config(Settings):
    seed: Whole
    output_dir: str | None = None
    env: EnvConfig
    network: NetworkConfig
    optimizer: OptimizerConfig
    agent: AgentConfig
    epsilon: Epsilon
    replay: ReplayConfig
    collector: CollectorConfig = CollectorConfig()
    active: LearnerConfig
    passive: PassiveConfig
    schedule: ScheduleConfig
    trainer: TrainerSettings
    callbacks: dict[str, dict[str, Any]] = {}  # noqa: RUF012
    checkpoint: CheckpointConfig = CheckpointConfig()
    logging: LoggingConfig = LoggingConfig()
    sweep: SweepConfig = SweepConfig()

    @model_validator(mode="before")
    @classmethod
    def _complete(cls, values: Any) -> Any:
        def completed(holder: Any) -> Any:
            holder = dict(holder) if isinstance(holder, dict) else holder
            for key, defaults in _UNLESS_SET.items() if isinstance(holder, dict) else ():
                own = holder.get(key)
                if isinstance(own, dict) and "name" in own and TARGET not in own:
                    applies = key != "env" or own["name"] == "atari"
                    holder[key] = own | {k: v for k, v in defaults.items() if applies and k not in own}
            return holder

        values = completed(values)
        roles = ("active", "passive") if isinstance(values, dict) else ()
        return (
            values | {role: completed(values[role]) for role in roles if role in values} if roles else values
        )

    @model_validator(mode="after")
    def _keys_suit_their_options(self) -> Self:
        """Typed keys have been checked by now; those in a preset have not."""
        for key in ("env", "network", "optimizer", "collector", "active", "passive"):
            _check_option(key, getattr(self, key), getattr(self, key))
        for role, own in (("active", self.active), ("passive", self.passive)):
            for key in ("network", "optimizer"):
                section = getattr(own, key)
                _check_option(f"{role}.{key}", section, section if section.name else getattr(self, key))
            for key, value in own.agent.model_dump(exclude_none=True).items() if not own.is_users else ():
                if key not in AGENT_KEYS[own.name]:
                    raise ConfigError(
                        f"{role}.agent.{key}={spell(value)} is unused by {role}={own.name}. Remove it."
                    )
            for section_name, key in SHORTHANDS.get(own.name, ()):
                if value := getattr(getattr(own, section_name), key):
                    raise ConfigError(
                        f"{role}.{section_name}.{key}={spell(value)} is set by {role}={own.name}. Remove it."
                    )
        for name, callback in self.callbacks.items():
            if TARGET not in callback:
                raise ConfigError(f"callbacks.{name} has no {TARGET}. Name its class, or remove it.")
        if self.replay.record and not self.checkpoint.keep_replay:
            raise ConfigError(
                "checkpoint.keep_replay=false would delete what replay.record=true keeps. Set only one."
            )
        self.collector.plain()
        return self

    @classmethod
    def parse(cls, values: Any) -> "Config":
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise ConfigError(explain(error)) from None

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
        settings = self.settings(without=without).items()
        text = json.dumps({key: _whole(value) for key, value in settings}, sort_keys=True)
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


def _check_option(key: str, section: Option, option: Option) -> None:
    """`option` is the section that names the option: this one, or the shared one that it amends."""
    if option.is_users:
        return
    if option.name not in option.options:
        raise ConfigError(
            f"{key}={option.name} is not one of ours, and has no {TARGET}. "
            + suggestion(str(option.name), option.options)
        )
    for name, value in section.extra.items():
        raise ConfigError(f"{key}.{name}={spell(value)} is not a setting. Remove it, or correct its name.")
    others = {name for names in option.options.values() for name in names} - {*option.options[option.name]}
    for name in section.model_fields_set:
        value = getattr(section, name)
        if value is not None and name in others:
            raise ConfigError(
                f"{key}.{name}={spell(value)} does not apply to {key}={option.name}. Remove it."
            )
        if value is None and isinstance(section, OptimizerConfig):
            raise ConfigError(f"{key}.{name}=null is not a value. Give a number, or leave it out.")


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        flat |= flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
    return flat


def _whole(value: Any) -> Any:
    """`1.0` and `1` are one value, also where the user's class gives it its type."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


def spell(value: Any) -> str:
    """`value` as it is typed in an override."""
    return json.dumps(value) if value is None or isinstance(value, bool) else str(value)


def explain(error: ValidationError, prefix: str = "") -> str:
    lines = []
    for fault in error.errors():
        key, cause = prefix + ".".join(map(str, fault["loc"])), fault.get("ctx", {}).get("error")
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
