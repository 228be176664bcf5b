"""One pass over memory, where torch would make several."""

import numpy as np

from tandemrl.kernels import Array, exact_kernel, kernel


@exact_kernel
def adam(
    weights: Array,
    gradient: Array,
    mean: Array,
    square: Array,
    count: float,
    settings: tuple[float, float, float, float],
) -> None:
    """Step number `count`. `settings` holds the learning rate, both betas and epsilon."""
    lr, beta1, beta2, eps = settings
    size, correction = np.float32(lr / (1 - beta1**count)), np.float32((1 - beta2**count) ** -0.5)
    rate1, keep2, rate2, floor = (
        np.float32(1 - beta1),
        np.float32(beta2),
        np.float32(1 - beta2),
        np.float32(eps),
    )
    for index in range(len(weights)):
        g = gradient[index]
        m, v = mean[index] + rate1 * (g - mean[index]), keep2 * square[index] + rate2 * g * g
        mean[index], square[index] = m, v
        weights[index] -= size * m / (np.sqrt(v) * correction + floor)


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
