"""Sampled transitions, as stored and as learners read them."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from tandemrl.envs import Space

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
        self._scale = torch.tensor(space.scale, device=device) if set(space.scale) != {1} else None
        self._offset = torch.tensor(space.offset, device=device) if any(space.offset) else None

    def __call__(self, observations: Tensor) -> Tensor:
        if self.space.stack > 1:
            observations = torch.stack(observations.unbind(-3), -1)
        encoded = observations.float() if self._scale is None else observations.float() * self._scale
        return encoded if self._offset is None else encoded.add_(self._offset)


class Batch:
    """One draw of transitions. What several learners need from it is computed once."""

    def __init__(self, transitions: Transitions, encoder: Encoder, discounts: Sequence[float]) -> None:
        frames, self._table = transitions
        self._discounts = list(discounts)
        self._prepared: dict[object, tuple[Tensor, Tensor]] = {}
        time, stack = self._table.ndim - 1, encoder.space.stack
        if stack > 1:
            self.observation = encoder(frames.narrow(time, 0, stack))
            self.next_observation = encoder(frames.narrow(time, 1, stack))
        else:
            self.observation, self.next_observation = encoder(frames.movedim(time, 0).contiguous())
        self.action = self._table[..., ACTION].long()
        self.reward = self._table[..., REWARD]
        self._continues = self._table[..., CONTINUES]

    def inputs(self, prepare: Callable[[Tensor], Tensor]) -> tuple[Tensor, Tensor]:
        """Both observations after a network's parameter-free first step."""
        if prepare not in self._prepared:
            self._prepared[prepare] = prepare(self.observation), prepare(self.next_observation)
        return self._prepared[prepare]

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
