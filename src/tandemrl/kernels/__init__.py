"""Loops for the CPU, where torch's calls or passes over memory would cost more than the arithmetic.

Numba compiles each on its first use, and keeps the result on disk. Each is tested against plain torch.
"""

import zlib
from functools import partial
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba.core import event

from tandemrl.errors import warn_once

Array = np.ndarray

# Numba's cache watches a kernel's own file, and would miss an edit to a kernel that it calls.
_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))))


def _compiled(function: Any = None, **options: Any) -> Any:
    if function is None:
        return partial(_compiled, **options)
    dispatcher = numba.njit(function, cache=True, nogil=True, error_model="numpy", **options)
    dispatcher._cache._cache_file._source_stamp = _SOURCES
    return dispatcher


# Sums may be reordered, so that they vectorise, but infinities and NaN keep their meaning.
kernel: Any = partial(_compiled, fastmath={"reassoc", "contract", "nsz"})
# Rounds as it is written, so it gives the same bits whether Python or another kernel calls it. It allocates
# nothing, which spares it the counting of references.
exact_kernel: Any = partial(_compiled, _nrt=False)


class _Announcer(event.Listener):
    def on_start(self, compilation: Any) -> None:
        if compilation.data["dispatcher"].py_func.__module__.startswith(__name__):
            warn_once("Compiling kernels for this processor. Later runs reuse them.")

    def on_end(self, compilation: Any) -> None:
        """Nothing more is said."""


event.register("numba:compile", _Announcer())
