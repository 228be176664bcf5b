"""Quantile regression (Dabney et al., 2018)."""

import torch
from torch import Tensor


def quantile_midpoints(like: Tensor) -> Tensor:
    count = like.shape[-1]
    return (torch.arange(count, dtype=like.dtype, device=like.device) + 0.5) / count


def quantile_loss(quantiles: Tensor, *, target: Tensor, kappa: float) -> Tensor:
    """`sum_i mean_j |tau_i - 1[u_ij < 0]| Huber(u_ij)`, where `u_ij = target_j - quantiles_i`.

    Args:
        quantiles: [B, N] of the action taken; the only input given a gradient.
        target: [B, N] samples of the target distribution.
        kappa: Huber threshold.

    Returns:
        [B] loss per transition.
    """
    error = target.detach().unsqueeze(-2) - quantiles.unsqueeze(-1)
    size = error.abs()
    huber = torch.where(size <= kappa, 0.5 * error.square(), kappa * (size - 0.5 * kappa))
    weight = (quantile_midpoints(quantiles).unsqueeze(-1) - (error < 0).float()).abs()
    return (weight * huber).mean(-1).sum(-1)
