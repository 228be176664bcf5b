"""Random numbers as a function of a key and a position: SplitMix64 (Steele et al., 2014).

No state passes from one number to the next, so a kernel, Python and a GPU can each draw any part of a stream.
"""

import numpy as np

from tandemrl.kernels import Array, exact_kernel

_U = np.uint64


@exact_kernel
def bits(key: int, position: int) -> int:
    """63 random bits, which can serve as another stream's key."""
    x = _U(key) + _U(position + 1) * _U(0x9E3779B97F4A7C15)
    x = (x ^ (x >> _U(30))) * _U(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> _U(27))) * _U(0x94D049BB133111EB)
    return np.int64((x ^ (x >> _U(31))) >> _U(1))  # type: ignore[return-value]


@exact_kernel
def uniform(key: int, position: int) -> float:
    """A number in [0, 1)."""
    return (bits(key, position) >> 10) * 2.0**-53


@exact_kernel
def fill_uniform(key: int, row: int, result: Array) -> None:
    """The `row`-th run of that many numbers."""
    for index in range(len(result)):
        result[index] = uniform(key, row * len(result) + index)


@exact_kernel
def random_action(key: int, step: int, epsilon: float, actions: int) -> int:
    """With probability `epsilon` a uniformly random action, else -1."""
    return int(uniform(key, 2 * step + 1) * actions) if uniform(key, 2 * step) < epsilon else -1
