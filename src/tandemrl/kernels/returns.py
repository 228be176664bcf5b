"""n-step returns."""

import numpy as np

from tandemrl.kernels import Array, kernel


@kernel
def look_ahead(
    reward: Array, continues: Array, followed: Array, starts: int, most: int, gamma: float
) -> tuple[Array, Array, Array]:
    """From each of the first `starts` of [T, B] transitions, join up to `most` into one.

    `followed` says that the next transition exists, in the same episode. Returns, as [starts, B]: the
    discounted rewards, the discount less one factor `gamma`, and the number of transitions.
    """
    shape = starts, reward.shape[1]
    sums, factors, steps = np.empty(shape, np.float32), np.empty(shape, np.float32), np.empty(shape, np.int64)
    for start in range(starts):
        for row in range(shape[1]):
            total, factor, time = 0.0, 1.0, start
            while True:
                total += factor * reward[time, row]
                factor *= continues[time, row]
                if time + 1 - start == most or not (continues[time, row] and followed[time, row]):
                    break
                factor *= gamma
                time += 1
            sums[start, row], factors[start, row], steps[start, row] = total, factor, time + 1 - start
    return sums, factors, steps
