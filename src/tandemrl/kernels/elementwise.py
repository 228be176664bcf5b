"""One pass over memory, where torch would make several."""

import numpy as np

from tandemrl.kernels import Array, kernel


@kernel
def rmsprop(weights: Array, gradient: Array, mean: Array, square: Array, settings: Array) -> None:
    """`settings` holds the learning rate, 1 - decay, and epsilon."""
    lr, rate, eps = settings
    for index in range(len(weights)):
        g, m, v = gradient[index], mean[index], square[index]
        m += rate * (g - m)
        v += rate * (g * g - v)
        mean[index], square[index] = m, v
        weights[index] -= lr * g / np.sqrt(max(v - m * m, np.float32(0)) + eps)


@kernel
def stack_four(frames: Array, first: int, scale: np.float32, result: Array) -> None:
    """From four of `frames` [B, T, pixels] to scaled, channels-last `result` [B, pixels * 4]."""
    for row in range(len(frames)):
        source, pixels = frames[row, first:], result[row]
        for index in range(frames.shape[2]):
            for time in range(4):
                pixels[4 * index + time] = np.float32(source[time, index]) * scale


@kernel
def quantile_regression(
    kappa: np.float32, quantiles: Array, target: Array, slope: Array, loss: Array
) -> None:
    """Fill `loss` [B] and its `slope` [B, N] in `quantiles`."""
    count, half = quantiles.shape[1], np.float32(0.5)
    taus, sums = np.empty(count, np.float32), np.empty(count, np.float32)
    for i in range(count):
        taus[i] = (i + 0.5) / count
    for row in range(len(loss)):
        own, slopes = quantiles[row], slope[row]
        for i in range(count):
            sums[i] = slopes[i] = 0
        for sample in target[row]:
            for i in range(count):
                error, tau = sample - own[i], taus[i]
                clipped = kappa if error > kappa else error
                clipped = -kappa if clipped < -kappa else clipped
                pull = clipped * (np.float32(1) - tau if error < 0 else tau)
                slopes[i] -= pull
                sums[i] += pull * (error - half * clipped)
        total = 0.0
        for i in range(count):
            slopes[i] /= target.shape[1]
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
