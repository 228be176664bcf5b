"""Who acts and who learns in each iteration."""

from typing import NamedTuple, Self

from pydantic import model_validator

from tandemrl.errors import ConfigError
from tandemrl.settings import Fraction, Settings, Whole


class Phase(NamedTuple):
    active_learns: bool = True
    passive_learns: bool = True
    collects: bool = True
    rewinds: bool = False
    epsilon: float | None = None


class Schedule(Settings):
    """Tandem training throughout or, given `fork_iteration`, the active agent alone until then.

    The other fields describe the phase after the fork.

    Attributes:
        active_learns: The active agent goes on training.
        collects: The active agent goes on playing into the replay.
        rewinds: Each iteration starts from the active learner as it was at the fork.
        epsilon: Replaces the training epsilon.
    """

    fork_iteration: Whole | None = None
    active_learns: bool = True
    collects: bool = True
    rewinds: bool = False
    epsilon: Fraction | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if not self.forks and self.phase(0) != Phase():
            raise ConfigError(
                "schedule.fork_iteration=null, but this schedule describes a fork. "
                "Set schedule.fork_iteration, or use schedule=tandem."
            )
        if self.rewinds and not self.active_learns:
            raise ConfigError(
                "schedule.rewinds=true has nothing to undo with schedule.active_learns=false. Change one."
            )
        if self.epsilon is not None and not self.collects:
            raise ConfigError(
                f"schedule.epsilon={self.epsilon} has no effect, because the active agent does not play "
                "after this fork. Remove it, or use schedule=fork_fixed_policy."
            )
        return self

    @property
    def forks(self) -> bool:
        return self.fork_iteration is not None

    def phase(self, iteration: int) -> Phase:
        """The phase in force once `iteration` iterations are done."""
        if iteration < (self.fork_iteration or 0):
            return Phase(passive_learns=False)
        return Phase(
            active_learns=self.active_learns,
            collects=self.collects,
            rewinds=self.rewinds,
            epsilon=self.epsilon,
        )
