"""Sampled sequences, as stored and as learners read them."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from tandemrl.errors import ConfigError
from tandemrl.kernels.ring import ACTION, AGE, RAW_REWARD, RETURNS
from tandemrl.replay.batch import Batch, Transitions
from tandemrl.replay.encoder import Encoder

# In place of the returns: where the observation to bootstrap from lies among the trained ones, and the
# importance weight, which is zero for a row that starts no transition.
FOLLOWING, WEIGHT = RETURNS, RETURNS + 1
_SHARE_OF_LARGEST = 0.9


class Sequences(NamedTuple):
    """B sequences of T observations.

    Attributes:
        frames: [T + stack - 1, B, *frame]
        table: [T, B, columns]
        memories: [B, size] Each recurrent learner's before the first step, side by side.
    """

    frames: Tensor
    table: Tensor
    memories: Tensor


Sample = Transitions | Sequences


class SequenceBatch(Batch):
    """To a loss, the trained steps of all sequences are one batch of transitions, in order of time."""

    has_returns = False

    def __init__(
        self,
        sequences: Sequences,
        encoder: Encoder,
        sizes: Mapping[Any, int],
        *,
        burn_in: int,
        rescales: bool,
        step: int | Tensor = 0,
    ) -> None:
        frames, table, memories = sequences
        self.burn_in, self._sequences = burn_in, table.shape[1]
        self.inputs = encoder.in_time(frames, table[..., AGE])
        self.cues = torch.stack([table[:-1, :, ACTION] + 1, table[:-1, :, RAW_REWARD]], -1)
        self.keep = (table[..., AGE] > 0).float()
        self.memories = dict(zip(sizes, memories.split(list(sizes.values()), -1), strict=False))
        self._read(table[burn_in:-1].flatten(0, 1), rescales=rescales, step=step)
        self.action = self.action.clamp(min=0)
        self.observation = self.inputs[burn_in:-1].flatten(0, 1)
        self.following = self._table[:, FOLLOWING].long()
        self.weight = self._table[:, WEIGHT]
        self._real = self.keep[burn_in + 1 :]

    @cached_property
    def next_observation(self) -> Tensor:  # type: ignore[override]
        return self.inputs[self.burn_in :].flatten(0, 1).index_select(0, self.following)

    def monte_carlo_return(self, gamma: float) -> tuple[Tensor, Tensor]:
        raise ConfigError("Sequences hold no Monte-Carlo returns. Use this algorithm without them.")

    def transitions(self, values: Tensor) -> Tensor:
        return values[self._real.flatten() > 0]

    def total(self, losses: Tensor, usable: Tensor | None) -> tuple[Tensor, Tensor]:
        """Summed over time, and averaged over the sequences."""
        weighted = losses * self._table[:, WEIGHT]
        loss = (weighted if usable is None else weighted * usable).sum() / self._sequences
        return loss, torch.ones_like(loss)

    def priorities(self, errors: Tensor) -> Tensor:
        errors = errors.view_as(self._real) * self._real
        mean = errors.sum(0) / self._real.sum(0).clamp(min=1)
        return _SHARE_OF_LARGEST * errors.amax(0) + (1 - _SHARE_OF_LARGEST) * mean
