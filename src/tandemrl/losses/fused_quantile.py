"""`quantile_loss` without its [B, N, N] temporaries."""

import numpy as np
import torch
from torch import Tensor

from tandemrl.kernels.definitions import stands_in
from tandemrl.kernels.losses import quantile_regression
from tandemrl.losses.quantile import quantile_loss


def fused_quantile_loss(quantiles: Tensor, *, target: Tensor, kappa: float) -> Tensor:
    """The same value and gradient as `quantile_loss`."""
    if not (target.is_cpu and stands_in("quantile loss")):
        return quantile_loss(quantiles, target=target, kappa=kappa)
    value, grad_q = torch.empty(quantiles.shape[:-1]), torch.empty(quantiles.shape)
    rows = (each.detach().flatten(0, -2).contiguous().numpy() for each in (quantiles, target, grad_q))
    quantile_regression(np.float32(kappa), *rows, value.view(-1).numpy())
    # The second term is zero, and carries the gradient.
    return value + (grad_q * (quantiles - quantiles.detach())).sum(-1)
