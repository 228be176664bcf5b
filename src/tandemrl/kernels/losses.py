"""Losses together with their gradients."""

import numpy as np

from tandemrl.kernels import Array, exact_kernel, kernel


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


@exact_kernel
def regression(
    q: Array,
    action: Array,
    reward: Array,
    discount: Array,
    next_value: Array,
    usable: Array,
    limit: float,
    scale: float,
    gradient: Array,
) -> tuple[float, float]:
    """`scale` times the mean Huber loss of `q` [A, B] at `action` over `usable` rows.

    `limit` is the threshold. Fills its `gradient` in `q`, and returns the loss and the share of usable rows.
    """
    count, total, bound, half = 0, 0.0, np.float32(limit), np.float32(0.5)
    for row in range(len(action)):
        count += usable[row]
    weight = np.float32(scale / max(1, count))
    for index in range(len(q)):
        for row in range(len(action)):
            gradient[index, row] = 0
    for row in range(len(action)):
        taken = np.uint64(action[row])
        error = q[taken, row] - (reward[row] + discount[row] * next_value[row])
        clipped = bound if error > bound else -bound if error < -bound else error
        pull = gradient[taken, row] = np.float32(usable[row]) * weight * clipped
        total += pull * (error - half * clipped)
    return total, count / len(action)


@exact_kernel
def regression_stack(
    q: Array,
    action: Array,
    terms: Array,
    usable: Array,
    limit: float,
    scale: float,
    gradient: Array,
    results: Array,
) -> None:
    """The same for S seeds. `terms` is [3, S, B]: reward, discount and next value. `results` is [2, S]."""
    for seed in range(len(q)):
        reward, discount, next_value = terms[0, seed], terms[1, seed], terms[2, seed]
        results[0, seed], results[1, seed] = regression(
            q[seed], action[seed], reward, discount, next_value, usable[seed], limit, scale, gradient[seed]
        )
