"""Dense layers with ReLU between them, read from a learner's flat weights.

Each row of `layout` describes a layer: where its weight and its bias start, its inputs and its outputs.
"""

from collections.abc import Callable

import numpy as np

from tandemrl.kernels import Array, kernel

_BLOCK = 8


@kernel
def forward(x: Array, flat: Array, layout: Array, units: Array, result: Array) -> None:
    """From `x` [S, B, inputs] to `result` [S, B, outputs], for S seeds and narrow layers.

    `units` [S, inputs + every layer's outputs, B] gets all activations. The batch comes last, so that the
    innermost loops are long however narrow the layers are.
    """
    for seed in range(len(x)):
        _transpose(x[seed], units[seed])
        first = _layers(flat[seed], layout, units[seed], _across_batch)
        _transpose(units[seed, first:], result[seed])


@kernel
def backward(gradient: Array, flat: Array, layout: Array, units: Array, flow: Array, d_flat: Array) -> None:
    """Fill `d_flat` from the `gradient` of `forward`'s result. `flow` is room for one seed's `units`."""
    for seed in range(len(gradient)):
        weights, values, result = flat[seed], units[seed], d_flat[seed]
        after = len(values) - gradient.shape[2]
        _transpose(gradient[seed], flow[after:])
        for layer in range(len(layout) - 1, -1, -1):
            weight, bias, inputs, outputs = layout[layer]
            first = after - inputs
            for output in range(outputs):
                back, total = flow[after + output], np.float32(0)
                for index in range(len(back)):
                    total += back[index]
                result[bias + output] = total
                _dots(back, values, first, inputs, result, weight + output * inputs)
            for unit in range(inputs if layer else 0):
                back, live = flow[first + unit], values[first + unit]
                for index in range(len(back)):
                    back[index] = 0
                _combine(back, flow, after, outputs, weights, weight + unit, inputs)
                for index in range(len(back)):
                    kept = back[index]
                    back[index] = kept if live[index] > 0 else np.float32(0)
            after = first


@kernel
def greedy(
    observations: Array, scale: Array, offset: Array, flat: Array, layout: Array, quantiles: int, room: Array
) -> Array:
    """The best action for each of a few raw observations. `room` is [at least B, all units]."""
    count = len(observations)
    for row in range(count):
        for index in range(observations.shape[1]):
            room[row, index] = np.float32(observations[row, index]) * scale[index] + offset[index]
    first = _layers(flat, layout, room[:count].T, _row_by_row)
    actions = np.zeros(count, np.int64)
    for row in range(count):
        best = np.float32(-np.inf)
        for action in range(layout[-1, 3] // quantiles):
            total = np.float32(0)
            for index in range(quantiles):
                total += room[row, first + action * quantiles + index]
            if total > best:
                best, actions[row] = total, action
    return actions


@kernel(inline="always")
def _layers(weights: Array, layout: Array, values: Array, sums: Callable[..., None]) -> int:
    """Fill `values` [all units, B] from its first rows, the inputs. Returns the first output's row."""
    first = 0
    for layer in range(len(layout)):
        weight, bias, inputs, outputs = layout[layer]
        for output in range(outputs):
            unit = first + inputs + output
            sums(values, unit, first, inputs, weights, weight + output * inputs, weights[bias + output])
        first += inputs
        if layer < len(layout) - 1:
            for unit in range(first, first + outputs):
                total = values[unit]
                for index in range(len(total)):
                    total[index] = np.float32(0) if total[index] < 0 else total[index]
    return first


@kernel(inline="always")
def _across_batch(
    values: Array, unit: int, first: int, count: int, weights: Array, at: int, bias: float
) -> None:
    """One unit's sums, with vector instructions along the batch."""
    total = values[unit]
    for index in range(len(total)):
        total[index] = bias
    _combine(total, values, first, count, weights, at, 1)


@kernel(inline="always")
def _row_by_row(
    values: Array, unit: int, first: int, count: int, weights: Array, at: int, bias: float
) -> None:
    """The same for a few rows, with vector instructions along the inputs."""
    own = weights[at:]
    for row in range(values.shape[1]):
        inputs, total = values.T[row, first:], np.float32(0)
        for index in range(count):
            total += own[index] * inputs[index]
        values[unit, row] = total + bias


@kernel(forceinline=True)
def _combine(total: Array, rows: Array, first: int, count: int, weights: Array, at: int, step: int) -> None:
    """Add to `total` the `count` rows from `first`, each times the next of every `step`-th weight."""
    done = 0
    while done + _BLOCK <= count:
        r, w = rows[first + done :], weights[at + done * step :]
        w0, w1, w2, w3 = w[0], w[step], w[2 * step], w[3 * step]
        w4, w5, w6, w7 = w[4 * step], w[5 * step], w[6 * step], w[7 * step]
        for i in range(len(total)):
            low = w0 * r[0, i] + w1 * r[1, i] + w2 * r[2, i] + w3 * r[3, i]
            total[i] += low + w4 * r[4, i] + w5 * r[5, i] + w6 * r[6, i] + w7 * r[7, i]
        done += _BLOCK
    for row in range(done, count):
        factor, values = weights[at + row * step], rows[first + row]
        for i in range(len(total)):
            total[i] += factor * values[i]


@kernel(forceinline=True)
def _dots(vector: Array, rows: Array, first: int, count: int, result: Array, at: int) -> None:
    """Write from `at` on the products of `vector` with the `count` rows from `first`."""
    for row in range(count):
        values, total = rows[first + row], np.float32(0)
        for i in range(len(vector)):
            total += vector[i] * values[i]
        result[at + row] = total


@kernel(forceinline=True)
def _transpose(source: Array, result: Array) -> None:
    for column in range(source.shape[1]):
        for row in range(len(source)):
            result[column, row] = source[row, column]
