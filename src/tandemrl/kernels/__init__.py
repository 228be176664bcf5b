"""Loops for the CPU, where torch's calls or passes over memory would cost more than the arithmetic.

Numba compiles each on its first use, and keeps the result on disk. Each is tested against plain torch.
"""

from functools import partial
from typing import Any

import numba
import numpy as np

Array = np.ndarray

# Sums may be reordered, so that they vectorise, but infinities and NaN keep their meaning.
kernel: Any = partial(
    numba.njit, cache=True, nogil=True, fastmath={"reassoc", "contract", "nsz"}, error_model="numpy"
)
