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
