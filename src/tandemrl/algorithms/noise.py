"""Random numbers as a function of a tensor, so that they are checkpointed, stacked and captured with it."""

import torch
from torch import Tensor

_BITS = 2**32 - 1


def new_key(seed: int) -> Tensor:
    """Add 1 to it for the next numbers."""
    return torch.tensor([seed & _BITS])


def uniform(key: Tensor, count: int) -> Tensor:
    """[..., count] numbers in (0, 1] from `key` [..., 1]."""
    bits = _mixed(_mixed(key) + torch.arange(count, device=key.device))
    return (bits + 1) / 2.0**32


def _mixed(x: Tensor) -> Tensor:
    """A 32-bit hash. No product leaves 63 bits."""
    for _ in range(2):
        x = ((x ^ (x >> 16)) * 0x45D9F3B) & _BITS
    return x ^ (x >> 16)
