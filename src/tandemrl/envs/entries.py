"""The entries of an observation: each is checked against its declared space, and copied as it is stored."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from gymnasium import spaces

# The keys and indices that lead to an entry, through any Dicts and Tuples.
Path = tuple[str | int, ...]


class ObservationError(Exception):
    """An observation that does not fit its space. The text continues "the environment gave ..."."""


def name_of(path: Path) -> str:
    return "observation" + "".join(f"[{key!r}]" for key in path)


class Entry(ABC):
    """One array or discrete value of an observation.

    Attributes:
        shape, dtype: Of what `read` returns: (features,) or (height, width, channels).
        scale: Networks see the stored values times this.
    """

    scale = 1.0

    def __init__(self, path: Path, space: spaces.Space, shape: tuple[int, ...], dtype: str) -> None:
        self.path, self.space, self.shape, self.dtype = path, space, shape, dtype

    @property
    def is_image(self) -> bool:
        return len(self.shape) == 3

    @abstractmethod
    def read(self, value: Any) -> np.ndarray:
        """A new array. Raises ObservationError."""

    def _refusal(self, came: str, remedy: str = "Correct the observation or the space.") -> ObservationError:
        declared = " ".join(str(self.space).split())
        return ObservationError(f"{came} in its {name_of(self.path)}, declared as {declared}. {remedy}")

    def _array(self, value: Any) -> np.ndarray:
        """`value` as numbers of the declared shape. Axes of length 1 may be missing or extra."""
        try:
            array = np.asarray(value)
        except (ValueError, TypeError, RuntimeError):  # A ragged list, or a tensor that NumPy cannot read.
            array = np.asarray(None)
        if array.dtype.kind not in "buif":
            raise self._refusal(f"{value!r:.60}, which is no array of numbers,")
        shape = self.space.shape or ()
        if array.shape == shape:
            return array
        if array.squeeze().shape != tuple(side for side in shape if side != 1):
            raise self._refusal(f"the shape {array.shape}")
        return array.reshape(shape)

    def _check_integers(self, array: np.ndarray, low: Any, high: Any) -> None:
        fits = (array >= low) & (array <= high)
        if array.dtype.kind == "f":
            fits &= array == np.floor(array)
        if not fits.all():
            raise self._refusal(f"the value {array[~fits].flat[0]}")


class OneHot(Entry):
    """A Discrete, or the numbers of a MultiDiscrete one after another."""

    def __init__(self, path: Path, space: spaces.Discrete | spaces.MultiDiscrete) -> None:
        counts = np.asarray(space.n if isinstance(space, spaces.Discrete) else space.nvec, np.int64)
        super().__init__(path, space, (int(counts.sum()),), "uint8")
        self._low = np.asarray(space.start, np.int64)
        self._high = self._low + counts - 1
        self._offsets = np.cumsum(counts) - counts.ravel() - self._low.ravel()
        # Spares the usual value, one integer in range, NumPy's slower checks.
        self._values = range(0) if counts.ndim else range(int(self._low), int(self._high) + 1)

    def read(self, value: Any) -> np.ndarray:
        stored = np.zeros(self.shape, np.uint8)
        if isinstance(value, (int, np.integer)) and int(value) in self._values:
            stored[int(value) - self._values.start] = 1
        else:
            array = self._array(value)
            self._check_integers(array, self._low, self._high)
            stored[array.astype(np.int64).ravel() + self._offsets] = 1
        return stored


class Array(Entry):
    """A Box or a MultiBinary.

    Args:
        axes: The order in which the declared axes are stored, before they are merged into `shape`.
        integers: The lowest and highest value allowed, if only whole numbers are.
    """

    def __init__(
        self,
        path: Path,
        space: spaces.Space,
        shape: tuple[int, ...],
        dtype: str,
        *,
        axes: tuple[int, ...] | None = None,
        integers: tuple[Any, Any] | None = None,
    ) -> None:
        super().__init__(path, space, shape, dtype)
        self._axes, self._integers = axes, integers
        self._zeros = np.zeros(math.prod(shape), np.float32) if dtype == "float32" else None
        # The types that cannot hold a wrong value, and so need no check.
        self._safe_types = {
            np.dtype(kind)
            for kind, highest in ((bool, 1), (np.uint8, 255))
            if integers and np.all(integers[0] <= 0) and np.all(integers[1] >= highest)
        }

    def read(self, value: Any) -> np.ndarray:
        array = self._array(value)
        if self._integers and array.dtype not in self._safe_types:
            self._check_integers(array, *self._integers)
        stored = (array.transpose(self._axes) if self._axes else array).astype(self.dtype, order="C")
        if stored.shape != self.shape:
            stored = stored.reshape(self.shape)
        # Zero times infinity is NaN. This takes a quarter of the time of `isfinite`.
        if self._zeros is not None and math.isnan(stored.ravel().dot(self._zeros)):
            wrong = array[~np.isfinite(array.astype(np.float32))].flat[0]
            raise self._refusal(f"the value {wrong}", "Keep observations finite, and within float32's range.")
        return stored


class Flattened(Entry):
    """Any other space that Gymnasium can flatten, such as Text."""

    def __init__(self, path: Path, space: spaces.Space) -> None:
        super().__init__(path, space, (spaces.flatdim(space),), "float32")

    def read(self, value: Any) -> np.ndarray:
        return np.array(spaces.flatten(self.space, value), np.float32)
