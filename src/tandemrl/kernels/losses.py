"""Losses together with their gradients."""

import numpy as np

from tandemrl.kernels import Array, kernel


@kernel
def quantile_regression(
    kappa: np.float32, quantiles: Array, target: Array, grad_q: Array, loss: Array
) -> None:
    """Fill `loss` [B] and its `grad_q` [B, N] in `quantiles`."""
    count, half = quantiles.shape[1], np.float32(0.5)
    taus, sums = np.empty(count, np.float32), np.empty(count, np.float32)
    for i in range(count):
        taus[i] = (i + 0.5) / count
    for row in range(len(loss)):
        own, gradient = quantiles[row], grad_q[row]
        for i in range(count):
            sums[i] = gradient[i] = 0
        for sample in target[row]:
            for i in range(count):
                error, tau = sample - own[i], taus[i]
                clipped = kappa if error > kappa else error
                clipped = -kappa if clipped < -kappa else clipped
                pull = clipped * (np.float32(1) - tau if error < 0 else tau)
                gradient[i] -= pull
                sums[i] += pull * (error - half * clipped)
        total = 0.0
        for i in range(count):
            gradient[i] /= target.shape[1]
            total += sums[i]
        loss[row] = total / target.shape[1]


@kernel
def regression(
    q: Array, action: Array, target: Array, usable: Array, limit: float, scale: float
) -> tuple[Array, Array]:
    """For each of S seeds, `scale` times the mean Huber loss of `q` [S, B, A] at `action` over `usable` rows.

    `limit` is the threshold. Returns the gradient, and [2, S]: the loss and the share of usable rows.
    """
    gradient, results = np.empty_like(q), np.empty((2, len(q)), np.float32)
    for seed in range(len(q)):
        count, total = 0, 0.0
        for row in range(q.shape[1]):
            count += usable[seed, row]
        for row in range(q.shape[1]):
            error, weight = q[seed, row, action[seed, row]] - target[seed, row], scale / max(1, count)
            clipped = limit if error > limit else -limit if error < -limit else error
            total += usable[seed, row] * weight * clipped * (error - clipped / 2)
            for index in range(q.shape[2]):
                gradient[seed, row, index] = 0
            gradient[seed, row, action[seed, row]] = usable[seed, row] * weight * clipped
        results[0, seed], results[1, seed] = total, count / q.shape[1]
    return gradient, results
