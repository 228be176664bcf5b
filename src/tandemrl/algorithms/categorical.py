"""Rules that classify: each action's outputs are the logits of a distribution over returns."""

import math
from typing import Self

import torch
from pydantic import model_validator
from torch import Tensor

from tandemrl.algorithms.base import Algorithm
from tandemrl.algorithms.outputs import Outputs
from tandemrl.errors import ConfigError
from tandemrl.losses import pick_distribution
from tandemrl.replay import Batch
from tandemrl.settings import Positive, Quantiles, Real


class Categorical(Algorithm):
    """Cross-entropy with a distribution over `atoms` returns, which lie within `v_min` and `v_max`."""

    atoms: Quantiles = 51
    v_min: Real = -100.0
    v_max: Real = 100.0

    @model_validator(mode="after")
    def _has_range(self) -> Self:
        if self.v_min >= self.v_max:
            raise ConfigError(f"v_min={self.v_min} is not below v_max={self.v_max}. Change one of them.")
        return self

    @property
    def outputs_per_action(self) -> int:
        return self.atoms

    def grid(self, points: int, like: Tensor) -> Tensor:
        return torch.linspace(self.v_min, self.v_max, points, device=like.device)

    def cross_entropy(self, batch: Batch, own: Outputs, target: Tensor) -> Tensor:
        return -(target * pick_distribution(own.online, batch.action).log_softmax(-1)).sum(-1)


class C51(Categorical):
    """Categorical DQN (Bellemare et al., 2017). The target network chooses the next action."""

    pure = True

    def action_values(self, outputs: Tensor) -> Tensor:
        return (outputs.softmax(-1) * self.grid(self.atoms, outputs)).sum(-1)

    def losses(self, batch: Batch, own: Outputs, active: Outputs, *, gamma: float) -> tuple[Tensor, None]:
        following = pick_distribution(own.next_target, own.next_target_q.argmax(-1)).softmax(-1)
        atoms, spacing = self.grid(self.atoms, following), (self.v_max - self.v_min) / (self.atoms - 1)
        moved = batch.target(atoms.expand_as(following), gamma).clamp(self.v_min, self.v_max)
        # Each moved atom shares its probability between its two neighbours, the nearer getting more.
        shares = (atoms.unsqueeze(-1) - moved.unsqueeze(-2)).abs_().div_(-spacing).add_(1).relu_()
        return self.cross_entropy(batch, own, shares.mul_(following.unsqueeze(-2)).sum(-1)), None


class HLGauss(Categorical):
    """HL-Gauss (Farebrother et al., 2024): DQN's target, spread over `atoms` bins by a Gaussian whose
    standard deviation is `smoothing` bins.
    """

    smoothing: Positive = 0.75

    pure = True

    def action_values(self, outputs: Tensor) -> Tensor:
        edges = self.grid(self.atoms + 1, outputs)
        return (outputs.softmax(-1) * (edges[:-1] + edges[1:]) / 2).sum(-1)

    def losses(self, batch: Batch, own: Outputs, active: Outputs, *, gamma: float) -> tuple[Tensor, None]:
        target = batch.target(own.next_target_q.amax(-1), gamma).clamp(self.v_min, self.v_max)
        sigma = self.smoothing * (self.v_max - self.v_min) / self.atoms
        below = ((self.grid(self.atoms + 1, target) - target.unsqueeze(-1)) / (math.sqrt(2) * sigma)).erf()
        return self.cross_entropy(batch, own, below.diff() / (below[..., -1:] - below[..., :1])), None
