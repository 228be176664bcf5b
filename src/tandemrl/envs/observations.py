"""The rule from an observation space to a network's input. `docs/environments.md` has it as a table."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Literal, get_args

import numpy as np
from gymnasium import spaces
from pydantic import TypeAdapter, ValidationError

from tandemrl.envs.base import Part, pack, scaling_in_words, unpack
from tandemrl.envs.entries import Array, Entry, Flattened, ObservationError, OneHot, Path, name_of
from tandemrl.errors import ConfigError, suggestion
from tandemrl.settings import Positive

Layout = Literal["auto", "channels_first", "channels_last", "flat", "guess"]
Scale = Literal["auto", "bytes"] | Positive

_SCALES: TypeAdapter[Scale] = TypeAdapter(Scale)
_MOST_COLOUR_CHANNELS = 4
_SMALLEST_SIDE = 3
# A bound this large stands for none.
_NO_BOUND = 2**31 - 1
# In one input, the numbers that vectors may fill as constant channels.
_MOST_CONSTANTS = 2**19
# Values up to this may well be codes, and larger ones pixels.
_LARGEST_CODE = 31
_LARGEST_MINIGRID_CODE = 10


class ObservationReader:
    """Turns an environment's observations into frames, which the replay stores and `Encoder` expands.

    Args:
        stacked: The first axis of each array counts frames.
        codes: The observations are MiniGrid's, which are declared from 0 to 255 but are far smaller.

    Attributes:
        frame, dtype, scale, parts: As in `Space`.
    """

    def __init__(
        self,
        space: spaces.Space,
        *,
        layout: Layout = "auto",
        scale: Scale = "auto",
        stacked: bool = False,
        codes: bool = False,
    ) -> None:
        if layout not in get_args(Layout):
            raise ConfigError(
                f"env.observation_layout={layout} is unknown. {suggestion(str(layout), get_args(Layout))}"
            )
        try:
            scale = _SCALES.validate_python(scale)
        except ValidationError:
            raise ConfigError(
                f"env.observation_scale={scale} is no scale. Give auto, or a number above 0 that multiplies "
                "the observation, such as 0.1."
            ) from None
        self.space, self.layout, self._scale_setting = space, layout, scale
        self.entries = [_entry(path, leaf, layout, stacked) for path, leaf in leaves(space)]
        if not any(math.prod(entry.shape) for entry in self.entries):
            raise ConfigError(f"The observation space {space} holds no number. Give it at least one.")
        images = [entry for entry in self.entries if entry.is_image]
        for entry in self.entries:
            if isinstance(entry.space, spaces.Box):
                entry.scale = _scale(entry, entry.space, scale, codes=codes, has_images=bool(images))
        self.parts: tuple[Part, ...] = ()
        scales = [entry.scale for entry in self.entries for _ in range(entry.shape[-1])]
        self.scale = tuple(scales[:1] if len(set(scales)) == 1 else scales)
        if not images:
            self.frame: tuple[int, ...] = (len(scales),)
            self.dtype = np.result_type(*(entry.dtype for entry in self.entries)).name
            if layout == "guess" and not isinstance(space, spaces.Box):
                self.dtype = "float32"
        elif len(self.entries) == 1:
            self.frame, self.dtype = images[0].shape, images[0].dtype
        else:
            _check_constants(self.entries)
            self.parts = tuple(
                Part(".".join(map(str, entry.path)), entry.shape, entry.dtype) for entry in self.entries
            )
            self.frame, self.dtype = (sum(part.nbytes for part in self.parts),), "uint8"
            self.scale = tuple(scales)
        first = self.entries[0]
        self._whole = first if not first.path and first.dtype == self.dtype else None

    def read(self, observation: Any) -> np.ndarray:
        """A new frame. Raises ObservationError."""
        if self._whole:
            return self._whole.read(observation)
        arrays = [entry.read(_pick(observation, entry.path)) for entry in self.entries]
        return pack(arrays) if self.parts else np.concatenate(arrays, dtype=self.dtype)

    def describe(self) -> str:
        """Each entry's size and scaling."""
        words = []
        for entry in self.entries:
            scaling = "one-hot" if isinstance(entry, OneHot) else scaling_in_words(entry.scale)
            words.append(f"{'.'.join(map(str, entry.path))} ({' x '.join(map(str, entry.shape))}) {scaling}")
        return ", ".join(words)

    def check_scale(self, frames: Sequence[np.ndarray]) -> None:
        """Refuse an automatic scale that these frames contradict."""
        if self._scale_setting != "auto":
            return
        if self.parts:
            arrays = unpack(np.array(frames), self.parts)
        else:
            ends = np.cumsum([entry.shape[-1] for entry in self.entries])
            arrays = np.split(np.array(frames), ends[:-1], axis=-1)
        for entry, array in zip(self.entries, arrays, strict=True):
            seen, divisor = float(np.abs(array.astype(np.float32)).max(initial=0)), 1 / entry.scale
            too_small = divisor > _LARGEST_CODE and 0 < seen < divisor / 8
            too_large = entry.is_image and seen / divisor > _LARGEST_CODE
            if too_small or too_large:
                raise ConfigError(
                    f"The scale of the {name_of(entry.path)} is ambiguous: by its bounds it would be "
                    f"{scaling_in_words(entry.scale)}, but its values reached {seen:g} in a trial. Set "
                    "env.observation_scale to the number that multiplies it: 1 for small codes, or "
                    f"{1 / 255:.8f} for pixels of 0 to 255."
                )


def leaves(space: spaces.Space, path: Path = ()) -> Iterator[tuple[Path, spaces.Space]]:
    """The spaces inside any Dicts and Tuples, in Gymnasium's order."""
    if isinstance(space, spaces.Dict | spaces.Tuple):
        for key, inner in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from leaves(inner, (*path, key))
    else:
        yield path, space


def is_input(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Box | spaces.MultiBinary | spaces.Discrete | spaces.MultiDiscrete)


def holds_bytes(space: spaces.Space) -> bool:
    """Whether all of its values are declared from 0 to 255, whatever their type."""
    return isinstance(space, spaces.Box) and bool(np.all(space.low == 0) and np.all(space.high == 255))


def _pick(observation: Any, path: Path) -> Any:
    try:
        for key in path:
            observation = observation[key]
    except (LookupError, TypeError):
        raise ObservationError(
            f"no {name_of(path)}, which its space declares. Correct the observation or the space."
        ) from None
    return observation


def _entry(path: Path, space: spaces.Space, layout: Layout, stacked: bool) -> Entry:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return OneHot(path, space)
    if not isinstance(space, spaces.Box | spaces.MultiBinary):
        return Flattened(path, space)
    if layout == "guess":
        return _guessed(path, space)
    low, high = (space.low, space.high) if isinstance(space, spaces.Box) else (np.array(0), np.array(1))
    integers, dtype = None, "float32"
    if np.dtype(space.dtype).kind != "f":
        integers = low, high
        if np.all(low >= 0) and np.all(high <= 255):
            dtype = "bool" if space.dtype == bool else "uint8"
    axes = None if layout == "flat" else _image_axes(path, space.shape, low, high, layout, stacked)
    if axes is None:
        return Array(path, space, (math.prod(space.shape),), dtype, integers=integers)
    height, width, *channels = (space.shape[axis] for axis in axes)
    return Array(path, space, (height, width, math.prod(channels)), dtype, axes=axes, integers=integers)


def _image_axes(
    path: Path, shape: tuple[int, ...], low: np.ndarray, high: np.ndarray, layout: Layout, stacked: bool
) -> tuple[int, ...] | None:
    """The axes of height and width, then any of frames and of channels. None for a vector."""
    frames = (0,) if shape and (stacked or len(shape) == 4) else ()
    own = tuple(range(len(frames), len(shape)))
    sides = shape[len(frames) :]
    ambiguous = f"The axes of the {name_of(path)}, of shape {shape}, are ambiguous"
    if len(sides) < 2:
        return None
    if len(sides) > 3:
        raise ConfigError(f"{ambiguous}: no image has so many. Set env.observation_layout=flat.")
    if len(sides) == 2:
        if layout == "auto":
            if min(sides) < _SMALLEST_SIDE or low.min() != low.max() or high.min() != high.max():
                return None
            if _largest_bound(low, high) is None:
                raise ConfigError(
                    f"{ambiguous}: without bounds, it may be a table or a grey image. Set "
                    "env.observation_layout=flat for a table, or channels_last for an image."
                )
        return (*own, *frames)
    if layout == "auto":
        layout = _evident_layout(*sides)
    if layout == "auto":
        raise ConfigError(
            f"{ambiguous}: either {sides[0]} or {sides[2]} may count the channels. Set "
            "env.observation_layout to channels_first or channels_last, or to flat for a vector."
        )
    if layout == "channels_first":
        return (*own[1:], *frames, own[0])
    return (*own[:2], *frames, own[2])


def _evident_layout(first: int, middle: int, last: int) -> Layout:
    """Two equal sides are a square image's. Otherwise, few channels lie beside two longer sides."""
    if first == middle != last:
        return "channels_last"
    if first != middle == last:
        return "channels_first"
    if last <= _MOST_COLOUR_CHANNELS < min(first, middle):
        return "channels_last"
    if first <= _MOST_COLOUR_CHANNELS < min(middle, last):
        return "channels_first"
    return "auto"


def _guessed(path: Path, space: spaces.Box | spaces.MultiBinary) -> Array:
    """`observation_layout=guess`: nothing is ambiguous, and only a lone Box can be an image."""
    shape, flat = space.shape, (math.prod(space.shape),)
    if path or isinstance(space, spaces.MultiBinary):
        return Array(path, space, flat, "float32")
    dtype = np.dtype(space.dtype).name if space.dtype in (np.uint8, bool) else "float32"
    integers = {"uint8": (0, 255), "bool": (0, 1)}.get(dtype)
    if len(shape) == 3 and shape[0] < shape[2] and shape[1] != shape[0]:
        return Array(path, space, (*shape[1:], shape[0]), dtype, axes=(1, 2, 0), integers=integers)
    if len(shape) == 2 and integers:
        shape = (*shape, 1)
    return Array(path, space, shape if len(shape) == 3 else flat, dtype, integers=integers)


def _largest_bound(low: np.ndarray, high: np.ndarray) -> float | None:
    largest = max(abs(float(low.min())), abs(float(high.max())))
    return largest if largest < _NO_BOUND else None


def _scale(entry: Entry, space: spaces.Box, setting: Scale, *, codes: bool, has_images: bool) -> float:
    if setting == "bytes":
        return 1 / 255 if entry.dtype == space.dtype == np.uint8 and space.high.max() == 255 else 1.0
    if setting != "auto" and (entry.is_image or not has_images):
        return setting
    if holds_bytes(space) and codes:  # Three codes a cell, or else one-hot.
        return 1 / _LARGEST_MINIGRID_CODE if space.shape[-1:] == (3,) else 1.0
    if holds_bytes(space):
        return 1 / 255
    if entry.is_image:
        return 1 / max(1.0, _largest_bound(space.low, space.high) or 1.0)
    return 1.0


def _check_constants(entries: Sequence[Entry]) -> None:
    cells = max(math.prod(entry.shape[:2]) for entry in entries if entry.is_image)
    features = sum(entry.shape[0] for entry in entries if not entry.is_image)
    if cells * features > _MOST_CONSTANTS:
        raise ConfigError(
            f"The observation has {features:,} numbers beside its image, and each would become a channel; "
            f"the limit at this size is {_MOST_CONSTANTS // cells:,}. Drop entries with Gymnasium's "
            "FilterObservation in env.wrappers, or set env.observation_layout=flat."
        )
