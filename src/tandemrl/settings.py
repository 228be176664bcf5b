"""Validated plain-number settings, shared by the Python API and the command's configuration."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from tandemrl.errors import ConfigError


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("Input should be a number")
    return value


# Whole floats, such as 1e6, are accepted as integers.
Whole = Annotated[int, BeforeValidator(_not_a_flag), Field(ge=0, le=10**15)]
Count = Annotated[Whole, Field(ge=1)]
Real = Annotated[float, BeforeValidator(_not_a_flag), Field(allow_inf_nan=False)]
Positive = Annotated[Real, Field(gt=0, le=1e30)]
Fraction = Annotated[Real, Field(ge=0, le=1)]
Decay = Annotated[Real, Field(ge=0, lt=1)]
Device = Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")]
Precision = Annotated[Literal["32", "bf16-mixed"], BeforeValidator(str)]
Threads = Annotated[Count, Field(le=1024)]
Quantiles = Annotated[Whole, Field(ge=2, le=4096)]
Width = Annotated[Count, Field(le=16_384)]
Depth = Annotated[Whole, Field(le=64)]
Loss = Literal["huber", "mse"]
Targets = Literal["own", "active_values", "active_policy", "active_both"]


class Settings(BaseModel):
    """Immutable, and refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, arbitrary_types_allowed=True, defer_build=True)


class Epsilon(Settings):
    """Exploration: `start` until learning begins, then linear to `end` over `decay_steps`."""

    start: Fraction = 0.01
    end: Fraction = 0.01
    decay_steps: Whole = 0
    eval: Fraction = 0.001

    def at(self, step: int, *, warmup: int) -> float:
        if step >= warmup + self.decay_steps:
            return self.end
        if step <= warmup:
            return self.start
        return self.start + (self.end - self.start) * (step - warmup) / self.decay_steps


class ReplaySettings(Settings):
    """The active agent's replay, in transitions. Learning begins after `warmup` steps."""

    capacity: Count = 50_000
    warmup: Whole = 500
    batch_size: Annotated[Count, Field(le=65_536)] = 128

    @model_validator(mode="after")
    def _fits(self) -> Self:
        for key in ("warmup", "batch_size"):
            if (value := getattr(self, key)) > self.capacity:
                raise ConfigError(
                    f"replay.{key}={value} exceeds replay.capacity={self.capacity}. "
                    f"Set replay.{key} to at most {self.capacity}, or raise replay.capacity."
                )
        return self


class PassiveSettings(Settings):
    """How a passive learner's data and weights relate to the active agent's."""

    updates: Annotated[Count, Field(le=256)] = 1
    own_data: Fraction = 0.0
    tied_layers: Whole = 0
    frozen_layers: Whole = 0
    replay_capacity: Count | None = None
    twin: bool = False
    reinit: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.twin and self.reinit:
            raise ConfigError(
                "passive.twin=true starts from the active agent's weights and passive.reinit=true from "
                "fresh ones. Set only one."
            )
        if self.tied_layers and self.frozen_layers:
            raise ConfigError(
                f"passive.tied_layers={self.tied_layers} and passive.frozen_layers={self.frozen_layers} "
                "both claim the first layers. Set only one."
            )
        return self


class TrainerSettings(Settings):
    """The length of a run, and where it runs. The defaults are the paper's for classic control.

    Attributes:
        train_steps: Agent steps per iteration.
        eval_steps: After each iteration, each agent plays whole episodes until they add up to this many.
        threads: torch's threads on the CPU. None: one, whatever the machine, because the number changes
            the last bits of the results; passive learners then use a second core, which changes nothing.
    """

    iterations: Count = 500
    train_steps: Count = 1000
    eval_steps: Whole = 1000
    device: Device = "auto"
    precision: Precision = "32"
    threads: Threads | None = None
    compile: bool = False

    @property
    def total_steps(self) -> int:
        return self.iterations * self.train_steps
