"""A batch of activations or gradients as `left @ right + rest`: a thin product and a mostly zero matrix.

A first layer's values are a product of a few inputs, and a last hidden layer's gradients one of a few
outputs. ReLU zeroes some, but most units are on for nearly all of a batch or for nearly none of it. So the
product holds for the units that are mostly on, and `rest` lists the exceptions. This is exact, to rounding.
"""

from typing import NamedTuple

import numpy as np
import torch

from tandemrl.kernels import Array, sparse
from tandemrl.networks.products import onednn, suits_onednn

# The most columns of `left`, and of anything else that counts as thin.
THIN = 24


class Factored(NamedTuple):
    left: Array
    right: Array
    rest: Array

    @classmethod
    def plain(cls, matrix: Array) -> "Factored":
        return cls(_empty(len(matrix), 0), _empty(0, matrix.shape[1]), matrix)

    @classmethod
    def gated(cls, left: Array, right: Array, values: Array, units: Array) -> "Factored":
        """`values`, which is `left @ right`, with zeros where `units` are not positive."""
        usual, rest = np.zeros(units.shape[1], np.float32), np.empty_like(values)
        sparse.exceptions(values, units, usual, rest)
        return cls(left, right * usual, rest)

    def transposed(self) -> "Factored":
        return Factored(self.right.T.copy(), self.left.T.copy(), transposed(self.rest))

    def times(self, matrix: Array, result: Array | None = None) -> Array:
        result = _empty(len(self.rest), matrix.shape[1]) if result is None else result
        if self._too_full_for(matrix):
            result[:] = onednn(torch.from_numpy(self.rest), torch.from_numpy(matrix).T).numpy()
            return result
        sparse.product(*self, matrix, False, np.zeros(matrix.shape[1], np.float32), -np.inf, result)
        return result

    def through(self, weight: Array, bias: Array, *, relu: bool) -> Array:
        """A dense layer's output."""
        if self._too_full_for(weight):
            return onednn(*map(torch.from_numpy, (self.rest, weight, bias)), relu=relu).numpy()
        result = _empty(len(self.rest), len(weight))
        if len(weight) <= THIN and not (relu or len(self.right)):
            sparse.dots(self.rest, weight, bias, result)
        else:
            sparse.product(*self, weight, True, bias, 0.0 if relu else -np.inf, result)
        return result

    def _too_full_for(self, matrix: Array) -> bool:
        """Whether a dense product is faster, judged from a sample of the entries."""
        if len(self.right) or not suits_onednn(len(self.rest), torch.from_numpy(matrix)):
            return False
        sample = self.rest.reshape(-1)[::61]
        return bool(3 * np.count_nonzero(sample) > len(sample))


def transposed(matrix: Array) -> Array:
    result = _empty(*matrix.shape[::-1])
    sparse.transpose(matrix, result)
    return result


def _empty(rows: int, columns: int) -> Array:
    """On a cache line, since a vector that straddles two takes twice as long to load."""
    return torch.empty(rows, columns).numpy()
