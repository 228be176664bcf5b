"""What a learner is made from."""

from typing import Annotated

from pydantic import Field

from tandemrl.algorithms import DQN, Algorithm
from tandemrl.errors import ConfigError
from tandemrl.networks import MLP, Blueprint
from tandemrl.optim import Adam, TorchOptimizer
from tandemrl.optim.base import Elementwise
from tandemrl.replay import Horizon
from tandemrl.settings import Count, Fraction, Lookahead, Settings, Whole


class LearnerSpec(Settings):
    """A recipe for a learner. The defaults are the paper's for classic control.

    Attributes:
        target_period: Agent steps between copies to the target network.
        tau: In place of those copies, each update moves the target network this share of the way.
        n_step: Rewards in a target before it bootstraps.
        reset_period: Above 0, agent steps between resets to fresh weights (Nikishin et al., 2022).
        reset_layers: How many of the last layers are reset. 0: all.
    """

    network: Blueprint = MLP()
    optimizer: Elementwise | TorchOptimizer = Adam()
    algorithm: Algorithm = DQN()
    discount: Fraction = 0.99
    target_period: Count = 100
    tau: Annotated[Fraction, Field(gt=0)] | None = None
    n_step: Lookahead = 1
    reset_period: Whole = 0
    reset_layers: Whole = 0

    def with_implied_settings(self) -> "LearnerSpec":
        """The recipe with the algorithm's `implied_settings` in place of its own."""
        spec = self
        for key, value in self.algorithm.implied_settings.items():
            section, _, name = key.partition(".")
            if section == "agent":
                spec = spec.model_copy(update={name: value})
                continue
            part = getattr(spec, section)
            if isinstance(part, TorchOptimizer) and name == "weight_decay":
                name = "decoupled_decay"  # A torch optimizer's own decay may not be decoupled, or not exist.
            if name not in type(part).model_fields:
                raise ConfigError(
                    f"{type(self.algorithm).__name__} sets {key}, but cannot change a {section} of your own. "
                    "Build it into your class."
                )
            spec = spec.model_copy(update={section: part.model_copy(update={name: value})})
        return spec

    @property
    def horizon(self) -> Horizon:
        return Horizon(self.n_step, self.discount) if self.n_step > 1 else Horizon()

    @property
    def pure(self) -> bool:
        """Whether its algorithm, network and optimizer all declare that they are pure."""
        return self.algorithm.pure and self.network.pure and self.optimizer.pure
