"""The outputs that belong to given actions."""

import torch
from torch import Tensor


def pick(q: Tensor, action: Tensor) -> Tensor:
    """[B] entries of `q` [B, A] at `action` [B]."""
    return _along(q, action.unsqueeze(-1), -1)


def pick_distribution(quantiles: Tensor, action: Tensor) -> Tensor:
    """[B, N] rows of `quantiles` [B, A, N] at `action` [B]."""
    return _along(quantiles, action[..., None, None].expand(*action.shape, 1, quantiles.shape[-1]), -2)


def _along(values: Tensor, index: Tensor, dim: int) -> Tensor:
    # On CUDA, the deterministic backward pass of `gather` sorts; a mask is cheaper and can be captured.
    return values.gather(dim, index).squeeze(dim) if values.is_cpu else select_by_mask(values, index, dim)


def select_by_mask(values: Tensor, index: Tensor, dim: int) -> Tensor:
    positions = torch.arange(values.shape[dim], device=values.device).view(-1, *[1] * (-1 - dim))
    return torch.where(index == positions, values, 0.0).sum(dim)
