"""Dense layers with ReLU between them, read from a learner's flat weights.

Each row of `layout` describes a layer: where its weight and its bias start, its inputs and its outputs.
Activations have a row for each unit and a column for each of the batch's items, so that vectors are full
however narrow the layers are. `units` holds the inputs, then each hidden layer, then a row of ones.
"""

from typing import NamedTuple

import numpy as np

from tandemrl.kernels import Array, exact_kernel
from tandemrl.kernels.tiles import (
    COLUMNS,
    DOT_COLUMNS,
    DOT_ROWS,
    ROWS,
    WIDTH,
    dot_tile,
    product_tile,
    row_tile,
)

# Between rows, so that they do not all compete for the same sets of the cache.
_GAP = 16
_NO_FLOOR = np.float32(-np.inf)


def row_length(batch: int) -> int:
    """Of activations. Past the batch, inputs and gradients must be zero."""
    return -(-batch // COLUMNS) * COLUMNS + _GAP


@exact_kernel
def forward(flat: Array, layout: Array, units: Array, outputs: Array) -> None:
    """From the first rows of `units` to its others, and to `outputs`."""
    stride, first = units.shape[1], 0
    for layer in range(len(layout)):
        weight, bias, inputs, count = layout[layer, 0], layout[layer, 1], layout[layer, 2], layout[layer, 3]
        hidden = layer < len(layout) - 1
        result, to = (units, first + inputs * stride) if hidden else (outputs, 0)
        floor = np.float32(0) if hidden else _NO_FLOOR
        for column in range(0, stride - _GAP, COLUMNS):
            row = 0
            while row < count:
                at = to + row * stride + column
                places = weight + row * inputs, inputs, 1, inputs, first + column, at, bias + row
                row += _tile(count - row, flat, places, units, result, stride, flat, floor)
        first += inputs * stride


@exact_kernel
def backward(flat: Array, layout: Array, units: Array, d_outputs: Array, flow: Array, d_flat: Array) -> None:
    """Fill `d_flat` from the gradient in `forward`'s outputs. `flow` is room like `units`."""
    stride, ones = units.shape[1], (len(units) - 1) * units.shape[1]
    above, start, first, registers = d_outputs, 0, ones, (stride - _GAP) // WIDTH
    for layer in range(len(layout) - 1, -1, -1):
        weight, bias, inputs, count = layout[layer, 0], layout[layer, 1], layout[layer, 2], layout[layer, 3]
        first -= inputs * stride
        for row in range(0, count, DOT_ROWS):
            at, left = start + row * stride, count - row
            for unit in range(0, inputs, DOT_COLUMNS):
                own, to = first + unit * stride, weight + row * inputs + unit
                dot_tile(above, units, d_flat, (at, left, own, inputs - unit, stride, registers, to, inputs))
            dot_tile(above, units, d_flat, (at, left, ones, 1, stride, registers, bias + row, 1))
        for column in range(0, stride - _GAP if layer else 0, COLUMNS):
            unit = 0
            while unit < inputs:
                at = first + unit * stride + column
                places = weight + unit, 1, inputs, count, start + column, at, at
                unit += _tile(inputs - unit, flat, places, above, flow, stride, units, None)
        above, start = flow, first


@exact_kernel(inline="always")
def _tile(
    left: int,
    flat: Array,
    places: tuple[int, ...],
    x: Array,
    y: Array,
    stride: int,
    extra: Array,
    floor: float,
) -> int:
    """The highest tile that fits the rows `left`. Returns its height."""
    if left >= ROWS:
        product_tile(ROWS, flat, places, x, y, stride, extra, floor)
        return ROWS
    if ROWS > 4 and left >= 4:
        product_tile(4, flat, places, x, y, stride, extra, floor)
        return 4
    if left >= 2:
        product_tile(2, flat, places, x, y, stride, extra, floor)
        return 2
    product_tile(1, flat, places, x, y, stride, extra, floor)
    return 1


@exact_kernel
def forward_stack(x: Array, flat: Array, layout: Array, units: Array, outputs: Array, result: Array) -> None:
    """From `x` [S, B, inputs] to `result` [S, B, outputs], each of S with its own weights and `units`."""
    for seed in range(len(x)):
        own = units[seed]
        _transpose(x[seed], own)
        for column in range(own.shape[1]):
            own[len(own) - 1, column] = 1
        forward(flat[seed], layout, own, outputs)
        for item in range(result.shape[1]):
            for unit in range(result.shape[2]):
                result[seed, item, unit] = outputs[unit, item]


@exact_kernel
def backward_stack(
    gradient: Array, flat: Array, layout: Array, units: Array, d_outputs: Array, flow: Array, d_flat: Array
) -> None:
    """Fill `d_flat` [S, weights] from the `gradient` in `forward_stack`'s result."""
    for seed in range(len(gradient)):
        _transpose(gradient[seed], d_outputs)
        backward(flat[seed], layout, units[seed], d_outputs, flow, d_flat[seed])


@exact_kernel
def _transpose(items: Array, rows: Array) -> None:
    for unit in range(items.shape[1]):
        for item in range(len(items)):
            rows[unit, item] = items[item, unit]
        for item in range(len(items), rows.shape[1]):
            rows[unit, item] = 0


class Actor(NamedTuple):
    """A network that acts on raw observations, by the mean of each action's `each` outputs.

    `room` is [3, the widest layer and a register]. Its first row starts as zeros.
    """

    flat: Array
    layout: Array
    each: int
    scale: Array
    offset: Array
    room: Array


@exact_kernel
def greedy(actor: Actor, observation: Array) -> int:
    layout, x = actor.layout, actor.room[0]
    for index in range(len(observation)):
        x[index] = np.float32(observation[index]) * actor.scale[index] + actor.offset[index]
    for layer in range(len(layout)):
        weight, bias, inputs, count = layout[layer, 0], layout[layer, 1], layout[layer, 2], layout[layer, 3]
        y, floor = actor.room[1 + layer % 2], np.float32(0) if layer < len(layout) - 1 else _NO_FLOOR
        for row in range(0, count, WIDTH):
            row_tile(actor.flat, (weight + row * inputs, bias + row, inputs, count - row, row), x, y, floor)
        x = y
    best, highest = 0, _NO_FLOOR
    for action in range(layout[-1, 3] // actor.each):
        total = np.float32(0)
        for index in range(actor.each):
            total += x[action * actor.each + index]
        if total > highest:
            best, highest = action, total
    return best


@exact_kernel
def greedy_for_each(actor: Actor, observations: Array, actions: Array) -> None:
    for index in range(len(observations)):
        actions[index] = greedy(actor, observations[index])
