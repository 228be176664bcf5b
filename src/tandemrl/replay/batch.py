"""Sampled transitions, as stored and as learners read them."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from tandemrl.kernels.ring import ACTION, CONTINUES, NEXT_ACTION, RETURNS, REWARD
from tandemrl.losses import rescale, unscale
from tandemrl.replay.encoder import Encoder


class Horizon(NamedTuple):
    """A sampled transition joins up to `steps` stored ones, whose rewards are discounted by `gamma`."""

    steps: int = 1
    gamma: float = 0.0


ONE_STEP = Horizon()


class Transitions(NamedTuple):
    """Rows of a replay. Stacked seeds add a first dimension to both tensors.

    Attributes:
        frames: [B, T, *frame] The first `stack` are the observation's, the last `stack` the next one's.
        table: [B, columns] float32. An unknown next action is -1, an unknown return NaN. A draw by
            priority adds a last column, of importance weights.
    """

    frames: Tensor
    table: Tensor


class Batch:
    """One draw of transitions. Every learner that reads it shares its encoded observations.

    With n-step returns, `reward` is their discounted sum and `next_observation` the one after them.
    If `rescales`, networks hold values in R2D2's rescaled form.
    """

    has_returns = True

    def __init__(
        self,
        transitions: Transitions,
        encoder: Encoder,
        discounts: Sequence[float],
        *,
        rescales: bool = False,
        step: int | Tensor = 0,
    ) -> None:
        frames, table = transitions
        if (stack := encoder.space.stack) > 1:
            self.observation = encoder.stacked(frames, 0)
            self.next_observation = encoder.stacked(frames, frames.shape[1] - stack)
        else:
            by_time = frames.movedim(table.ndim - 1, 0).contiguous()
            self.both_observations = encoder(by_time)
            self.observation, self.next_observation = self.both_observations.unbind()
        self._discounts = list(discounts)
        self._read(table, rescales=rescales, step=step)
        self.weight = table[..., -1] if table.shape[-1] > RETURNS + len(discounts) else None

    def _read(self, table: Tensor, *, rescales: bool, step: int | Tensor) -> None:
        self._table, self.rescales, self._step = table, rescales, step
        self.action = table[..., ACTION].long()
        self.reward = table[..., REWARD]
        self._continues = table[..., CONTINUES]

    @property
    def step(self) -> Tensor:
        """The agent steps played so far, as a tensor without dimensions."""
        return torch.as_tensor(self._step, device=self._table.device)

    def discount(self, gamma: float) -> Tensor:
        """That of the next observation's value: zero where the episode terminated or a life was lost."""
        return self._continues * gamma

    def target(self, next_value: Tensor, gamma: float) -> Tensor:
        """`reward + discount * next_value`, from and to values as networks hold them. [B] or [B, N]."""
        reward, discount = self.reward, self.discount(gamma)
        if next_value.ndim > reward.ndim:
            reward, discount = reward.unsqueeze(-1), discount.unsqueeze(-1)
        return self.scaled(torch.addcmul(reward, discount, self.unscaled(next_value)))

    def scaled(self, returns: Tensor) -> Tensor:
        """From units of return to a network's."""
        return rescale(returns) if self.rescales else returns

    def unscaled(self, values: Tensor) -> Tensor:
        return unscale(values) if self.rescales else values

    def next_action(self) -> tuple[Tensor, Tensor]:
        """The action taken next, and whether that is known or does not matter."""
        action = self._table[..., NEXT_ACTION]
        return action.clamp(min=0).long(), (action >= 0) | (self._continues == 0)

    def monte_carlo_return(self, gamma: float) -> tuple[Tensor, Tensor]:
        """The discounted return, and whether it is known, which it is once the episode has ended."""
        value = self._table[..., RETURNS + self._discounts.index(gamma)]
        return value.nan_to_num(0.0), ~value.isnan()

    def transitions(self, values: Tensor) -> Tensor:
        """The rows of `values` that belong to a transition."""
        return values

    def total(self, losses: Tensor, usable: Tensor | None) -> tuple[Tensor, Tensor]:
        """The batch's loss from each transition's, and the share of the batch that it covers."""
        losses = losses if self.weight is None else losses * self.weight
        if usable is None:
            loss = losses.mean(-1)
            return loss, torch.ones_like(loss)
        count = usable.sum(-1)
        return (losses * usable).sum(-1) / count.clamp(min=1), count / usable.shape[-1]

    def priorities(self, errors: Tensor) -> Tensor:
        """For each item drawn, from each transition's absolute error."""
        return errors
