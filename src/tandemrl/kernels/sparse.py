"""Matrix products that skip their left operand's zeros. All arrays are contiguous float32."""

import numpy as np

from tandemrl.kernels import Array, kernel
from tandemrl.kernels.vectors import (
    BITS,
    LANES,
    SIDE,
    at_least,
    broadcast,
    load,
    lowest_bit,
    multiply_add,
    nonzeros,
    store,
    transpose_square,
)


@kernel
def product(
    left: Array, right: Array, rest: Array, b: Array, flip: bool, start: Array, floor: float, result: Array
) -> None:
    """`result = max(start + (left @ right + rest) @ b, floor)`, with `b.T` if `flip`. `start` is one row."""
    rank, (rows, inner), columns = len(right), rest.shape, result.shape[1]
    stops, places, factors = _list_nonzeros(left, right, rest)
    # A vector's width of `b`, of `right @ b`, of `start` and of one row of the result, on a cache line.
    room = np.empty((inner + rank + 3) * LANES, np.float32)
    panel, initial = room[-room.ctypes.data % 64 // 4 :], (inner + rank) * LANES
    least, elements = np.float32(floor), b.reshape(-1)
    for column in range(0, columns, LANES):
        width = min(LANES, columns - column)
        for at in range(0, initial + LANES if width < LANES else 0, LANES):
            store(panel, at, broadcast(0))
        _copy(start, column, panel, initial, width)
        if flip:
            _flip(b, column * inner, width, inner, panel, LANES)
        for k in range(0 if flip else inner):
            _copy(elements, k * columns + column, panel, k * LANES, width)
        for row in range(-rank, rows):
            total = broadcast(0) if row < 0 else load(panel, initial)
            for entry in range(stops[rank + row], stops[rank + row + 1]):
                total = multiply_add(broadcast(factors[entry]), load(panel, places[entry]), total)
            if row < 0:
                store(panel, initial + row * LANES, total)
            else:
                store(panel, initial + LANES, at_least(broadcast(least), total))
                _copy(panel, initial + LANES, result[row], column, width)


@kernel
def dots(a: Array, b: Array, start: Array, result: Array) -> None:
    """`result = start + a @ b.T`, for a `b` of too few rows to fill a vector."""
    for row in range(len(a)):
        for column in range(len(b)):
            total = np.float32(0)
            for index in range(a.shape[1]):
                total += a[row, index] * b[column, index]
            result[row, column] = start[column] + total


@kernel
def transpose(matrix: Array, result: Array) -> None:
    _flip(matrix, np.intp(0), len(matrix), len(result), result.reshape(-1), len(matrix))


@kernel
def exceptions(values: Array, units: Array, usual: Array, result: Array) -> None:
    """Set `usual` to 1 for the `units` [B, N] that are mostly positive, else to 0, and fill `result`.

    `values * (units > 0)` is then `values * usual + result`, and `result` is mostly zero.
    """
    one, zero = np.float32(1), np.float32(0)
    for row in range(len(units)):
        for index in range(len(usual)):
            usual[index] += one if units[row, index] > 0 else zero
    for index in range(len(usual)):
        usual[index] = one if 2 * usual[index] > len(units) else zero
    for row in range(len(units)):
        for index in range(len(usual)):
            on = one if units[row, index] > 0 else zero
            result[row, index] = values[row, index] * (on - usual[index])


@kernel
def gate(gradient: Array, units: Array, totals: Array) -> None:
    """Zero `gradient` where `units` are not positive, and add its rows to `totals`."""
    for row in range(len(units)):
        for index in range(len(totals)):
            kept = gradient[row, index]
            gradient[row, index] = kept = kept if units[row, index] > 0 else np.float32(0)
            totals[index] += kept


@kernel
def _list_nonzeros(left: Array, right: Array, rest: Array) -> tuple[Array, Array, Array]:
    """For the rows of `right`, then of `rest` and `left` side by side: where each row's entries stop, the
    place in `product`'s panel that each entry multiplies, and its value.
    """
    rank, (rows, inner) = len(right), rest.shape
    most, count, one = (rank + rows) * (inner + rank), np.uint64(0), np.uint64(1)
    stops = np.empty(rank + rows + 1, np.uint64)
    places, factors = np.empty(most, np.uint32), np.empty(most, np.float32)
    stops[0] = count
    for row in range(-rank, rows):
        values = right[row] if row < 0 else rest[row]
        for first in range(0, inner - BITS + 1, BITS):
            todo = nonzeros(values, first)
            while todo:
                k = np.uint64(first) + lowest_bit(todo)
                places[count], factors[count] = k * np.uint64(LANES), values[k]
                count, todo = count + one, todo & (todo - one)
        for index in range(inner - inner % BITS, inner):
            places[count], factors[count] = index * LANES, values[index]
            count += np.uint64(values[index] != 0)
        for index in range(0 if row < 0 else rank):
            places[count], factors[count] = (inner + index) * LANES, left[row, index]
            count += one
        stops[rank + row + 1] = count
    return stops, places, factors


@kernel
def _flip(matrix: Array, at: int, rows: int, columns: int, result: Array, stride: int) -> None:
    """Transpose the block of `matrix` that starts `at` into rows of `result` that start `stride` apart."""
    step, whole_rows, whole_columns = matrix.shape[1], rows - rows % SIDE, columns - columns % SIDE
    for row in range(0, whole_rows, SIDE):
        for column in range(0, whole_columns, SIDE):
            transpose_square(matrix, at + row * step + column, step, result, column * stride + row, stride)
    for row in range(rows):
        for column in range(whole_columns if row < whole_rows else 0, columns):
            result[column * stride + row] = matrix.flat[at + row * step + column]


@kernel(forceinline=True)
def _copy(source: Array, at: int, result: Array, to: int, count: int) -> None:
    if count == LANES:
        store(result, to, load(source, at))
    else:
        for index in range(count):
            result[np.uint64(to + index)] = source[np.uint64(at + index)]
