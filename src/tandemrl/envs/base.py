"""What the agents need to know about an environment, and how they step it."""

import colorsys
import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tandemrl.settings import Count, Fraction, Settings

# Observation, raw reward, whether the value of the next state counts, whether the episode is over.
# A truncation continues and ends; a lost life does neither.
Step = tuple[np.ndarray, float, bool, bool]

DEFAULT_EPISODE_CAP = 27_000


@dataclass(frozen=True)
class Space:
    """An environment's observations and actions.

    Attributes:
        frame: Shape of what one step adds to the replay: (features,), (height, width, channels), or
            (height, width) when frames are stacked.
        dtype: NumPy type of a frame.
        actions: Actions are 0 to `actions - 1`.
        stack: If above 1, an observation is this many frames, oldest first, zero before the episode's start.
        scale, offset: Networks see `observation * scale + offset`. One value, or one per feature.
        reference_scores: The returns of a random and of a human player, where known.
        packed_bytes: For frames that are worth compressing, the size to plan for.
        episode_cap: An episode is cut after this many steps.
        from_paper: The environment is of one of the paper's suites, which have the paper's defaults.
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

    @property
    def shape(self) -> tuple[int, ...]:
        """A network's input: (features,) or (height, width, channels)."""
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
        if len(set(self.scale)) > 1 or any(self.offset):
            return "each scaled by its bounds"
        if self.scale[0] == 1:
            return "unscaled"
        return f"divided by {1 / self.scale[0]:g}" if self.scale[0] < 1 else f"times {self.scale[0]:g}"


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

    def __init__(
        self, max_episode_steps: int, sticky_actions: float = 0.0, terminal_cap: bool = False
    ) -> None:
        checked = _Options(
            max_episode_steps=max_episode_steps, sticky_actions=sticky_actions, terminal_cap=terminal_cap
        )
        self.max_episode_steps, self.terminal_cap = checked.max_episode_steps, checked.terminal_cap
        self._steps, self.was_cut = 0, False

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
