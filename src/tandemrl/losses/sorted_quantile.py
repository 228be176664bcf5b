"""`quantile_loss` in N log N operations in place of N^2."""

import torch
from torch import Tensor
from torch.nn import functional

from tandemrl.losses.quantile import quantile_midpoints


def sorted_quantile_loss(quantiles: Tensor, *, target: Tensor, kappa: float) -> Tensor:
    """The same value and gradient as `quantile_loss`.

    For a quantile z, the sorted targets y fall into four runs, split at z - kappa, z and z + kappa. In
    each, the loss is a polynomial in y - z, so its sum follows from running sums of y and y^2. Those
    cancel, and are therefore kept in float64.
    """
    with torch.no_grad():
        z, y = quantiles.double(), target.sort().values.double()
        count = y.shape[-1]
        sums, squares = (functional.pad(power.cumsum(-1), (1, 0)) for power in (y, y * y))

        def below(edge: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            """Over the targets below `edge`: their number, the sum of y - z, and of (y - z)^2 / 2."""
            index = torch.searchsorted(y, edge)
            number, total = index.double(), sums.gather(-1, index)
            linear = torch.addcmul(total, number, z, value=-1)
            return (
                number,
                linear,
                squares.gather(-1, index).addcmul_(z, total.add_(linear), value=-1).mul_(0.5),
            )

        n_low, u_low, half_low = below(z - kappa)
        _, u_mid, half_mid = below(z)
        n_high, u_high, half_high = below(z + kappa)
        n_top, u_top = count - n_high, sums[..., -1:] - count * z - u_high
        tau = quantile_midpoints(z)
        under = half_mid - half_low - kappa * (u_low + 0.5 * kappa * n_low)
        over = half_high - half_mid + kappa * (u_top - 0.5 * kappa * n_top)
        value = (under.lerp_(over, tau).sum(-1) / count).float()
        slope_under, slope_over = kappa * n_low + u_low - u_mid, u_mid - u_high - kappa * n_top
        slope = (slope_under.lerp_(slope_over, tau) / count).float()
    # The second term is zero, and carries the gradient.
    return value + (slope * (quantiles - quantiles.detach())).sum(-1)
