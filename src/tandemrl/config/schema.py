"""One job's settings, as in its `config.yaml`."""

import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from operator import attrgetter
from typing import Annotated, Any, Self

from pydantic import Field, ValidationError, model_validator

from tandemrl.config.options import PARTS, SECTIONS, TARGET, built_in
from tandemrl.config.sections import (
    AgentConfig,
    CheckpointConfig,
    CollectorConfig,
    EnvConfig,
    LearnerConfig,
    LoggingConfig,
    Option,
    OwnAgentConfig,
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
    "note",
    "tags",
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
# An edit to that module makes no new job: the stored one refuses to continue.
_NOT_DIGESTED = (*NOT_IDENTITY, "env.module_hash")
# At these values, a setting changes nothing, and a job is the same as one that does not mention it.
_NEUTRAL: dict[str, Any] = {
    "env.wrappers": [],
    "optimizer.schedule": "constant",
    "optimizer.schedule_steps": None,
    "optimizer.schedule_end": 0,
}

Text = Annotated[str, Field(coerce_numbers_to_str=True)]


class Config(Settings):
    """Checked without importing any class. `classes.checked` checks the options' own settings."""

    seed: Whole
    output_dir: str | None = None
    note: Text | None = None
    tags: list[Text] = []  # noqa: RUF012
    env: EnvConfig
    network: Option
    optimizer: Option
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

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for key, section in self.options().items():
            if section.name and not section.is_users and section.name not in built_in(key):
                raise ConfigError(
                    f"{key}={section.name} is not one of ours, and has no {TARGET}. "
                    + suggestion(section.name, built_in(key))
                )
        for name, callback in self.callbacks.items():
            if TARGET not in callback:
                raise ConfigError(f"callbacks.{name} has no {TARGET}. Name its class, or remove it.")
        if self.replay.record and not self.checkpoint.keep_replay:
            raise ConfigError(
                "checkpoint.keep_replay=false would delete what replay.record=true keeps. Set only one."
            )
        try:
            self.collector.plain()
        except ValidationError as error:
            raise ConfigError(explain(error, "collector.")) from None
        return self

    @classmethod
    def parse(cls, values: Any) -> "Config":
        if not isinstance(values, dict):
            raise ConfigError("It holds no settings.")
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

    def options(self) -> dict[str, Option]:
        return {key: attrgetter(key)(self) for key in SECTIONS}

    def of_learner(self, role: str, part: str) -> dict[str, Any]:
        """A learner's network, optimizer or agent: its own option, or its values over the shared ones."""
        own = getattr(getattr(self, role), part).model_dump()
        if own.get("name"):
            return own
        return getattr(self, part).model_dump() | {key: each for key, each in own.items() if each is not None}

    def settings(self, *, without: Iterable[str] = ()) -> dict[str, Any]:
        """Values by dotted key, less nulls, neutral values, and the keys and sections in `without`."""
        flat = flatten(self.model_dump(exclude_none=True))
        for key, section in self.options().items():
            for name, value in section.extra.items():
                shared_key = f"{key.rpartition('.')[2]}.{name}"
                if section.name and shared_key in _NEUTRAL and value == _NEUTRAL[shared_key]:
                    flat.pop(f"{key}.{name}", None)
                elif value is None and section.is_users:  # Its class's default may be something else.
                    flat[f"{key}.{name}"] = None
        prefixes = tuple(f"{key}." for key in without)
        return {key: value for key, value in flat.items() if not f"{key}.".startswith(prefixes)}

    def digest(self, *, without: Iterable[str] = _NOT_DIGESTED) -> str:
        """Equal for configurations that differ only in `without`. By default, the job's identity."""
        # A deleted key is still hashed, so that jobs' folders keep their names.
        settings = (self.settings(without=without) | {"trainer.compile": False}).items()
        text = json.dumps({key: _whole(value) for key, value in settings}, sort_keys=True)
        return hashlib.sha256(text.encode()).hexdigest()

    def differences(self, stored: "Config", *, without: Iterable[str] = _NOT_DIGESTED) -> list[str]:
        new, old = self.settings(without=without), stored.settings(without=without)

        def shown(settings: dict[str, Any], key: str) -> str:
            return spell(settings.get(key, _NEUTRAL.get(key)))

        return [
            f"{key}={shown(new, key)} (stored: {shown(old, key)})"
            for key in new | old
            if (key in new, new.get(key)) != (key in old, old.get(key))
        ]

    @property
    def window(self) -> int:
        """How many of the active agent's newest transitions this job needs."""
        return max(self.replay.capacity, self.passive.replay_capacity or 0)


def removable(key: str) -> bool:
    """Whether a job can do without the key: it may be null, or it is not one that `Config` declares."""
    model: Any = Config
    for part in key.split("."):
        if (field := getattr(model, "model_fields", {}).get(part)) is None:
            return True
        model = field.annotation
    return (
        field is not None
        and (field.default is None or model in (Option, OwnAgentConfig))
        and key not in PARTS
    )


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
    if isinstance(value, list):
        return f"[{','.join(map(_spell_item, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{_spell_item(item)}' for key, item in value.items())}}}"
    return json.dumps(value) if value is None or isinstance(value, bool) else str(value)


def _spell_item(value: Any) -> str:
    is_word = isinstance(value, str) and re.fullmatch(
        r"(?!(true|false|null)$)[a-z_][\w.]*", value, re.A | re.I
    )
    return repr(value) if isinstance(value, str) and not is_word else spell(value)


def explain(error: ValidationError, prefix: str = "") -> str:
    lines = []
    for fault in error.errors():
        # A value that may be of several types has a fault for each, whose last part describes that type.
        key = prefix + ".".join(str(part) for part in fault["loc"] if "[" not in str(part))
        cause = fault.get("ctx", {}).get("error")
        if isinstance(cause, ConfigError):
            lines.append(str(cause))
        elif fault["type"] == "extra_forbidden":
            lines.append(f"{key}={spell(fault['input'])} is not a setting. Remove it, or correct its name.")
        elif fault["input"] is None and fault["type"] in ("int_type", "float_type"):
            lines.append(f"{key}=null is not a value. Give a number, or leave it out.")
        elif fault["type"] == "missing":
            lines.append(f"{key} is missing. Set it.")
        else:
            if key == "trainer.device":
                cause = "it should be auto, cpu, cuda or cuda:N"
            rule = str(cause or fault["msg"]).replace("Input should", "it should")
            start = f"{key}={spell(fault['input'])} is not valid: "
            if lines and lines[-1].startswith(start):
                lines[-1] += f" Or {rule}."
            else:
                lines.append(f"{start}{rule}.")
    return "\n".join(lines)
