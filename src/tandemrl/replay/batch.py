"""Sampled transitions, as stored and as learners read them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from tandemrl.envs import Space
from tandemrl.kernels.elementwise import stack_four

# The columns of `Transitions.table`. From RETURNS on there is one per discount.
ACTION, REWARD, CONTINUES, ENDED, AGE, RAW_REWARD, NEXT_ACTION, RETURNS = range(8)


class Transitions(NamedTuple):
    """Rows of a replay. Stacked seeds add a first dimension to both tensors.

    Attributes:
        frames: [B, stack + 1, *frame] the observation's frames, then the next frame.
        table: [B, columns] float32. An unknown next action is -1, an unknown return NaN.
    """

    frames: Tensor
    table: Tensor


class Encoder:
    """Turns raw observations into a network's float input, on one device."""

    def __init__(self, space: Space, device: torch.device) -> None:
        self.space = space
        scale, offset = (
            torch.tensor(x, dtype=torch.float32, device=device) for x in (space.scale, space.offset)
        )
        self._scale = scale if set(space.scale) != {1} else None
        self._offset = offset if any(space.offset) else None

    def __call__(self, observations: Tensor) -> Tensor:
        return self.stacked(observations, 0) if self.space.stack > 1 else self._scaled(observations)

    def stacked(self, frames: Tensor, first: int) -> Tensor:
        """The observation that starts at frame `first` of `frames` [B, T, H, W], channels last."""
        space = self.space
        if frames.is_cpu and (space.stack, len(space.scale)) == (4, 1) and self._offset is None:
            result = torch.empty(len(frames), *space.shape)
            source = frames.flatten(2).contiguous().numpy()
            stack_four(source, first, np.float32(space.scale[0]), result.flatten(1).numpy())
            return result
        return self._scaled(torch.stack(frames.narrow(1, first, space.stack).unbind(1), -1))

    def _scaled(self, observations: Tensor) -> Tensor:
        encoded = observations.float() if self._scale is None else observations.float() * self._scale
        return encoded if self._offset is None else encoded + self._offset


class Batch:
    """One draw of transitions. Every learner that reads it shares its encoded observations."""

    def __init__(self, transitions: Transitions, encoder: Encoder, discounts: Sequence[float]) -> None:
        frames, self._table = transitions
        self._discounts = list(discounts)
        if encoder.space.stack > 1:
            self.observation, self.next_observation = encoder.stacked(frames, 0), encoder.stacked(frames, 1)
        else:
            by_time = frames.movedim(self._table.ndim - 1, 0).contiguous()
            self.both_observations = encoder(by_time)
            self.observation, self.next_observation = self.both_observations.unbind()
        self.action = self._table[..., ACTION].long()
        self.reward = self._table[..., REWARD]
        self._continues = self._table[..., CONTINUES]

    def discount(self, gamma: float) -> Tensor:
        """Zero where the episode terminated or a life was lost, else `gamma`, on truncation too."""
        return self._continues * gamma

    def next_action(self) -> tuple[Tensor, Tensor]:
        """The action taken next, and whether that is known or does not matter."""
        action = self._table[..., NEXT_ACTION]
        return action.clamp(min=0).long(), (action >= 0) | (self._continues == 0)

    def monte_carlo_return(self, gamma: float) -> tuple[Tensor, Tensor]:
        """The discounted return, and whether it is known, which it is once the episode has ended."""
        value = self._table[..., RETURNS + self._discounts.index(gamma)]
        return value.nan_to_num(0.0), ~value.isnan()
