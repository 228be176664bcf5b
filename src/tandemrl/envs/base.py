"""What the agents need to know about an environment, and how they step it."""

import colorsys
import inspect
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from tandemrl.errors import TandemError
from tandemrl.settings import Count, Fraction, Settings

if TYPE_CHECKING:
    from tandemrl.envs.observations import ObservationReader

# Observation, raw reward, whether the value of the next state counts, whether the episode is over.
# A truncation continues and ends; a lost life does neither.
Step = tuple[np.ndarray, float, bool, bool]

DEFAULT_EPISODE_CAP = 27_000


class EnvError(TandemError):
    """An environment that raised an error, or gave a value that cannot be learnt from."""


class Part(NamedTuple):
    """An image, (height, width, channels), or a vector, (features,), inside a frame of several."""

    name: str
    shape: tuple[int, ...]
    dtype: str

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


def pack(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """One frame: the bytes of each part in turn."""
    return np.concatenate([array.ravel().view(np.uint8) for array in arrays])


def unpack(frames: np.ndarray, parts: Sequence[Part]) -> list[np.ndarray]:
    """[N, *shape] for each part, from [N, bytes]."""
    pieces = np.split(frames, np.cumsum([part.nbytes for part in parts])[:-1], axis=1)
    return [
        piece.copy().view(part.dtype).reshape(-1, *part.shape)
        for piece, part in zip(pieces, parts, strict=True)
    ]


def scaling_in_words(scale: float) -> str:
    if scale == 1:
        return "unscaled"
    return f"divided by {1 / scale:.4g}" if scale < 1 else f"times {scale:g}"


@dataclass(frozen=True)
class Space:
    """An environment's observations and actions.

    Attributes:
        frame: Shape of what one step adds to the replay: (features,), (height, width, channels), or
            (height, width) when frames are stacked, or (bytes,) when there are `parts`.
        dtype: NumPy type of a frame.
        actions: Actions are 0 to `actions - 1`.
        stack: If above 1, an observation is this many frames, oldest first, zero before the episode's start.
        scale, offset: Networks see `observation * scale + offset`. One value, or one per feature
            or channel.
        reference_scores: The returns of a random and of a human player, where known.
        packed_bytes: For frames that are worth compressing, the size to plan for.
        episode_cap: An episode is cut after this many steps.
        from_paper: The environment is of one of the paper's suites, which have the paper's defaults.
        seeds_globals: Each step seeds the global generators, so no other user of them may run beside it.
        parts: Where an image comes with other entries, a frame holds the bytes of each. In a network's input
            they lie side by side as channels: a vector's are constant, and a smaller image's padded with 0.
        reader: Makes frames of a Gymnasium environment's observations.
    """

    frame: tuple[int, ...]
    dtype: str
    actions: int
    stack: int = 1
    scale: tuple[float, ...] = (1.0,)
    offset: tuple[float, ...] = (0.0,)
    reference_scores: tuple[float, float] | None = None
    packed_bytes: int | None = None
    episode_cap: int = DEFAULT_EPISODE_CAP
    from_paper: bool = False
    seeds_globals: bool = False
    parts: tuple[Part, ...] = ()
    reader: "ObservationReader | None" = field(default=None, compare=False, repr=False)

    @property
    def shape(self) -> tuple[int, ...]:
        """A network's input: (features,) or (height, width, channels)."""
        if self.parts:
            images = [part.shape for part in self.parts if len(part.shape) == 3]
            channels = sum(part.shape[-1] for part in self.parts)
            return max(shape[0] for shape in images), max(shape[1] for shape in images), channels
        return (*self.frame, self.stack) if self.stack > 1 else self.frame

    @property
    def frame_bytes(self) -> int:
        return math.prod(self.frame) * np.dtype(self.dtype).itemsize

    def describe(self) -> str:
        """A network's input in words, such as "an image of 84 x 84 with 4 channels, divided by 255"."""
        if len(self.shape) == 1:
            return f"a vector of {self.shape[0]}, {self._scaling()}"
        height, width, channels = self.shape
        plural = "" if channels == 1 else "s"
        return f"an image of {height} x {width} with {channels} channel{plural}, {self._scaling()}"

    def _scaling(self) -> str:
        if self.reader and len(self.reader.entries) > 1:
            return f"from {self.reader.describe()}"
        if len(set(self.scale)) > 1 or any(self.offset):
            return "each scaled by its bounds"
        return scaling_in_words(self.scale[0])


class _Options(Settings):
    max_episode_steps: Count
    sticky_actions: Fraction
    terminal_cap: bool


class Env(ABC):
    """One environment whose episodes are capped, and replay exactly from a seed and the actions.

    With `terminal_cap`, reaching the cap counts as termination, after which nothing is bootstrapped.

    Attributes:
        was_cut: The cap has ended the latest episode, which had not terminated.
    """

    space: Space
    slow_to_seed = False
    _call: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        env = super().__new__(cls)
        env._call = args, kwargs
        return env

    def __init__(
        self, max_episode_steps: int, sticky_actions: float = 0.0, terminal_cap: bool = False
    ) -> None:
        checked = _Options(
            max_episode_steps=max_episode_steps, sticky_actions=sticky_actions, terminal_cap=terminal_cap
        )
        self.max_episode_steps, self.terminal_cap = checked.max_episode_steps, checked.terminal_cap
        self._steps, self.was_cut = 0, False

    @property
    def arguments(self) -> dict[str, Any]:
        """The constructor's arguments by name, as they were given or defaulted."""
        args, kwargs = self._call
        bound = inspect.signature(type(self).__init__).bind(self, *args, **kwargs)
        bound.apply_defaults()
        return {name: value for name, value in bound.arguments.items() if value is not self}

    def reset(self, seed: int | None) -> np.ndarray:
        """Start an episode. With a seed, nothing that happened before affects it."""
        self._steps, self.was_cut = 0, False
        return self._reset(seed)

    def step(self, action: int) -> Step:
        observation, reward, continues, ended = self._step(action)
        self._steps += 1
        if self._steps >= self.max_episode_steps:
            self.was_cut = continues or not ended
            return observation, reward, continues and not self.terminal_cap, True
        return observation, reward, continues, ended

    @classmethod
    def step_in_parallel(cls, envs: Sequence["Env"], actions: Sequence[int]) -> list[Step]:
        """Step several environments of this class, on several cores if they can."""
        return [env.step(action) for env, action in zip(envs, actions, strict=True)]

    def picture(self, observation: np.ndarray) -> np.ndarray | None:
        """The present state, whose observation is given, as [height, width, 3] bytes; None if it has none."""
        frame = observation[-1][..., None] if self.space.stack > 1 else observation
        if frame.ndim != 3:
            return None
        if frame.dtype == np.uint8 and frame.shape[-1] in (1, 3):
            return np.broadcast_to(frame, (*frame.shape[:2], 3))
        # Each channel is a kind of object. The last that is present gives a cell its colour.
        channels = frame.shape[-1]
        colours = [(0, 0, 0), *(colorsys.hsv_to_rgb(index / channels, 0.7, 255) for index in range(channels))]
        return np.array(colours, np.uint8)[((frame != 0) * np.arange(1, channels + 1)).max(-1)]

    def close(self) -> None:  # noqa: B027
        """Release what the environment holds."""

    @abstractmethod
    def _reset(self, seed: int | None) -> np.ndarray: ...

    @abstractmethod
    def _step(self, action: int) -> Step: ...
