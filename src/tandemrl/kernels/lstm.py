"""An LSTM's gates, one time step at a time. They lie in the order input, forget, candidate, output."""

import numpy as np

from tandemrl.kernels import Array, kernel

_F = np.float32


@kernel(forceinline=True)
def _tanh(x: np.float32) -> np.float32:
    """Vectorises, unlike the library's: Lambert's continued fraction at x / 2, then the doubling formula."""
    half = (_F(9) if x > 9 else _F(-9) if x < -9 else x) * _F(0.5)
    square = half * half
    p = half * (_F(1) + square * (_F(5 / 39) + square * (_F(2 / 715) + square * _F(1 / 135135))))
    q = _F(1) + square * (_F(6 / 13) + square * (_F(10 / 429) + square * _F(4 / 19305)))
    return _F(2) * p * q / (p * p + q * q)


@kernel
def forward(time: int, gates: Array, keep: Array, cells: Array, outputs: Array, carried: Array) -> None:
    """Turn `gates[time]` [B, 4H] into their activations, and fill that step's `outputs` [B, H].

    `cells` and `carried` are [T + 1, B, H]: each step's cell and hidden state after it was cleared by `keep`.
    """
    size = outputs.shape[2]
    for row in range(gates.shape[1]):
        own, kept = gates[time, row], keep[time + 1, row]
        for gate in range(4):
            part = own[gate * size : (gate + 1) * size]
            scale, shift = (_F(1), _F(0)) if gate == 2 else (_F(0.5), _F(0.5))
            for unit in range(size):
                part[unit] = scale * _tanh(scale * part[unit]) + shift
        i, f, g, o = own[:size], own[size : 2 * size], own[2 * size : 3 * size], own[3 * size :]
        before, after, output = cells[time, row], cells[time + 1, row], outputs[time, row]
        for unit in range(size):
            after[unit] = f[unit] * before[unit] + i[unit] * g[unit]
        for unit in range(size):
            output[unit] = o[unit] * _tanh(after[unit])
        passed = carried[time + 1, row]
        for unit in range(size):
            passed[unit] = output[unit] * kept
            after[unit] *= kept


@kernel
def backward(
    time: int, gates: Array, keep: Array, cells: Array, d_outputs: Array, d_state: Array, d_gates: Array
) -> None:
    """Fill `d_gates[time]`. `d_state` [2, B, H] is the gradient in the next step's hidden and cell state;
    the second is replaced by this step's.
    """
    size = cells.shape[2]
    squashed, d_hidden = np.empty(size, _F), np.empty(size, _F)
    for row in range(gates.shape[1]):
        own, result, kept = gates[time, row], d_gates[time, row], keep[time + 1, row]
        i, f, g, o = own[:size], own[size : 2 * size], own[2 * size : 3 * size], own[3 * size :]
        before, above, later, d_cell = (
            cells[time, row],
            d_outputs[time, row],
            d_state[0, row],
            d_state[1, row],
        )
        for unit in range(size):
            squashed[unit] = _tanh(f[unit] * before[unit] + i[unit] * g[unit])
        for unit in range(size):
            d_hidden[unit] = (above[unit] + kept * later[unit]) * o[unit]
        for unit in range(size):
            d_cell[unit] = kept * d_cell[unit] + d_hidden[unit] * (_F(1) - squashed[unit] * squashed[unit])
        d_i, d_f = result[:size], result[size : 2 * size]
        d_g, d_o = result[2 * size : 3 * size], result[3 * size :]
        for unit in range(size):
            d_o[unit] = d_hidden[unit] * squashed[unit] * (_F(1) - o[unit])
        for unit in range(size):
            d_i[unit] = d_cell[unit] * g[unit] * i[unit] * (_F(1) - i[unit])
        for unit in range(size):
            d_g[unit] = d_cell[unit] * i[unit] * (_F(1) - g[unit] * g[unit])
        for unit in range(size):
            d_cell[unit] *= f[unit]
            d_f[unit] = d_cell[unit] * before[unit] * (_F(1) - f[unit])
