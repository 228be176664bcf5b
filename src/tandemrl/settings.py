"""Validated plain-number settings, shared by the Python API and the command's configuration."""

from typing import Annotated, Any, ClassVar, Literal, Self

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
Size = Annotated[Real, Field(ge=0, le=1e30)]
Fraction = Annotated[Real, Field(ge=0, le=1)]
Decay = Annotated[Real, Field(ge=0, lt=1)]
Device = Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")]
Precision = Annotated[Literal["32", "bf16-mixed"], BeforeValidator(str)]
Threads = Annotated[Count, Field(le=1024)]
Quantiles = Annotated[Whole, Field(ge=2, le=4096)]
Width = Annotated[Count, Field(le=16_384)]
Memory = Annotated[Count, Field(le=4096)]
Depth = Annotated[Whole, Field(le=64)]
Heads = Annotated[Count, Field(le=4096)]
Lookahead = Annotated[Count, Field(le=1000)]
Span = Annotated[Whole, Field(le=10_000)]
Actors = Annotated[Count, Field(le=4096)]
Loss = Literal["huber", "mse", "half_mse"]
Targets = Literal["own", "active_values", "active_policy", "active_both"]


class Settings(BaseModel):
    """Immutable, and refuses unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, arbitrary_types_allowed=True, defer_build=True)


class Component(Settings):
    """An algorithm, a network's recipe or an optimizer. Its fields are its settings.

    `pure = True` promises that its code uses no global random numbers, keeps no state in Python, reads no
    tensor's value on the host, and counts axes from the last, since stacked seeds add a first one. It may
    then be stacked, captured in a CUDA graph, and run behind the active agent. The promise is not inherited.
    """

    pure: ClassVar[bool] = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.pure = vars(cls).get("pure", False)


class Epsilon(Settings):
    """Exploration: `start` until learning begins, then linear to `end` over `decay_steps`.

    Actor i of N uses that value to the power of `1 + spread * i / (N - 1)`.
    """

    start: Fraction = 0.01
    end: Fraction = 0.01
    decay_steps: Whole = 0
    eval: Fraction = 0.001
    spread: Size = 0.0

    def at(self, step: int, *, warmup: int) -> float:
        if step >= warmup + self.decay_steps:
            return self.end
        if step <= warmup:
            return self.start
        return self.start + (self.end - self.start) * (step - warmup) / self.decay_steps


class ReplaySettings(Settings):
    """The active agent's replay, in transitions. Learning begins after `warmup` steps.

    Attributes:
        priority_exponent: Above 0, an item is drawn in proportion to its error to this power.
        importance_exponent: Its loss is then weighted by its probability to minus this power.
        sequence_length: Above 0, a batch is `batch_size` sequences with this many trained steps.
        burn_in: Steps before those, which only bring the recurrent state up to date.
        sequence_period: Steps from one sequence's start to the next one's. None: `sequence_length`.
    """

    capacity: Count = 50_000
    warmup: Whole = 500
    batch_size: Annotated[Count, Field(le=65_536)] = 128
    priority_exponent: Fraction = 0.0
    importance_exponent: Fraction = 0.6
    sequence_length: Span = 0
    burn_in: Span = 0
    sequence_period: Count | None = None

    @model_validator(mode="after")
    def _fits(self) -> Self:
        for key in ("warmup", "batch_size"):
            if (value := getattr(self, key)) > self.capacity:
                raise ConfigError(
                    f"replay.{key}={value} exceeds replay.capacity={self.capacity}. "
                    f"Set replay.{key} to at most {self.capacity}, or raise replay.capacity."
                )
        for key in ("burn_in", "sequence_period"):
            if (value := getattr(self, key)) and not self.sequence_length:
                raise ConfigError(
                    f"replay.{key}={value} has no effect without sequences. Set replay.sequence_length, or "
                    "use experiment=r2d2."
                )
        if self.period > self.sequence_length:
            raise ConfigError(
                f"replay.sequence_period={self.period} exceeds replay.sequence_length="
                f"{self.sequence_length}, so some steps would never be trained on. Lower the first or raise "
                "the second."
            )
        return self

    @property
    def period(self) -> int:
        return self.sequence_period or self.sequence_length

    @property
    def span(self) -> int:
        """A sequence's observations: the last is only bootstrapped from."""
        return self.burn_in + self.sequence_length + 1


class CollectorSettings(Settings):
    """`actors` environments play side by side in this process, on the latest weights."""

    actors: Actors = 1


class DaskSettings(CollectorSettings):
    """The actors play on Dask workers instead.

    Attributes:
        workers: The actors are divided into this many groups, one for each worker.
        refresh: Steps that each actor plays on one set of weights.
        address: The scheduler of an existing cluster. None: start one on this machine.
    """

    workers: Actors = 2
    refresh: Annotated[Count, Field(le=10_000)] = 400
    address: str | None = None

    @model_validator(mode="after")
    def _has_work(self) -> Self:
        if self.workers > self.actors:
            raise ConfigError(
                f"collector.workers={self.workers} exceeds collector.actors={self.actors}, so some would be "
                "idle. Lower the first or raise the second."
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
    play_share: Fraction = 0.0
    dataset: str | None = None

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
        for key in ("own_data", "replay_capacity", "play_share"):
            if self.dataset and (value := getattr(self, key)):
                raise ConfigError(
                    f"passive.{key}={value} concerns the replay, but passive.dataset={self.dataset} takes "
                    "its place. Set only one."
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

    @property
    def total_steps(self) -> int:
        return self.iterations * self.train_steps
