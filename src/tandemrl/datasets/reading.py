"""A Minari dataset as a replay that never changes."""

import json
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from gymnasium import spaces

from tandemrl.datasets.location import data_folder
from tandemrl.envs import Space
from tandemrl.envs.base import pack
from tandemrl.envs.entries import Array, ObservationError
from tandemrl.envs.observations import ObservationReader, holds_bytes, is_input, leaves
from tandemrl.errors import ConfigError, describe
from tandemrl.replay import Replay
from tandemrl.utils.optional import require


class Dataset:
    """Checks at once that the dataset suits an environment with this `space`."""

    def __init__(self, source: str, space: Space) -> None:
        self._name, self._space, folder = f"passive.dataset={source}", space, data_folder(source)
        require("minari", wanted_by=self._name)
        from minari import MinariDataset

        try:
            described = json.loads((folder / "metadata.json").read_bytes())
            if not {"observation_space", "action_space"} <= described.keys():
                raise ValueError("it does not state its spaces, and Minari would run its code to find them")
            self._data = MinariDataset(folder)
        except (ValueError, KeyError, ImportError, AssertionError, AttributeError) as error:
            raise ConfigError(f"{self._name} cannot be read ({describe(error)}). Make it again.") from None
        self.steps, actions = self._data.total_steps, self._data.action_space
        if not isinstance(actions, spaces.Discrete) or actions.n != space.actions:
            raise ConfigError(
                f"{self._name} has the actions {actions}, but the environment has {space.actions}. "
                "Choose the env that it was recorded in."
            )
        self._first_action, observations = int(actions.start), self._data.observation_space
        if not (convert := _converter(observations, space, exported="tandemrl" in described)):
            expected = _listed(space.reader.space) if space.reader else f"{space.frame} {space.dtype}"
            raise ConfigError(
                f"{self._name} has observations of {_listed(observations)}, but the environment's are "
                f"{expected}. Choose the env, and the wrappers, that it was recorded with."
            )
        self._convert = convert
        if not self.steps:
            raise ConfigError(f"{self._name} holds no transition. Choose another.")
        self._loaded: dict[Hashable, Replay] = {}

    def loaded(self, new_replay: Callable[[int], Replay], *, key: Hashable) -> Replay:
        """Read once for as long as `key` stays the same."""
        if key not in self._loaded:
            self._loaded.clear()  # Frees the memory first.
            replay = new_replay(self.steps)
            for episode in self._data.iterate_episodes():
                self._add(replay, episode)
            self._loaded = {key: replay}
        return self._loaded[key]

    def _add(self, replay: Replay, episode: Any) -> None:
        """An episode that stops without terminating counts as truncated."""
        length = len(episode.rewards)
        actions, rewards, stops = (
            self._column(episode, name, getattr(episode, name), length)
            for name in ("actions", "rewards", "terminations")
        )
        if (lost_life := (episode.infos or {}).get("lost_life")) is not None:
            stops = np.logical_or(stops, self._column(episode, "lost_life", lost_life, length + 1)[1:])
        actions = actions.astype(float) - self._first_action
        if not np.isin(actions, range(self._space.actions)).all():
            raise self._refusal(episode, "an unknown action")
        if not (np.abs(rewards) <= np.finfo(np.float32).max).all():
            raise self._refusal(episode, "a reward that is not finite")
        frames = self._frames(episode, length + 1)
        replay.observe(frames[0])
        steps = zip(actions.astype(int).tolist(), rewards.tolist(), stops.tolist(), strict=True)
        for count, (action, reward, stop) in enumerate(steps, 1):
            replay.add(action, frames[count], reward, not stop, count == length)

    def _column(self, episode: Any, name: str, values: Any, length: int) -> np.ndarray:
        """One number a step, however many axes of length 1 it was stored with."""
        if np.size(values) != length:
            raise self._refusal(episode, f"{name} of shape {np.shape(values)}, in place of ({length},)")
        return np.ravel(values)

    def _frames(self, episode: Any, count: int) -> list[np.ndarray]:
        if wrong := _lengths(episode.observations) - {count}:
            raise self._refusal(
                episode, f"{min(wrong)} observations, where its {count - 1} steps need {count}"
            )
        try:
            with np.errstate(over="ignore", invalid="ignore"):  # The conversion reports these.
                return [self._convert(_at(episode.observations, index)) for index in range(count)]
        except ObservationError as error:
            raise ConfigError(f"Episode {episode.id} of {self._name} has {error}") from None

    def _refusal(self, episode: Any, what: str) -> ConfigError:
        return ConfigError(
            f"{self._name} has {what}, in episode {episode.id}. Correct or remove that episode."
        )


def _converter(recorded: spaces.Space, space: Space, *, exported: bool) -> Callable[[Any], np.ndarray] | None:
    """From a recorded observation to one as the replay takes it. None if it is not the environment's."""
    if space.stack > 1:
        if recorded.shape in (space.frame, (space.stack, *space.frame)) and recorded.dtype == space.dtype:
            return lambda observation: observation.reshape(-1, *space.frame)
        return None
    found, reader = dict(leaves(recorded)), space.reader
    if exported:  # `tandemrl export` writes frames, whose axes are in order already.
        wanted = {(part.name,): (part.shape, part.dtype) for part in space.parts}
        if space.parts and {path: (leaf.shape, leaf.dtype) for path, leaf in found.items()} == wanted:
            return lambda observation: pack([observation[part.name] for part in space.parts])
        if recorded.shape == space.frame:
            integers = None if space.dtype == "float32" else (0, 255)
            return Array((), recorded, space.frame, space.dtype, integers=integers).read
    if reader and all(_alike(found.get(entry.path), entry.space) for entry in reader.entries):
        return reader.read
    if (reader is None or reader.layout == "guess") and all(map(is_input, found.values())):
        guessed = ObservationReader(recorded, layout="guess", scale="bytes")
        if guessed.frame == space.frame and np.can_cast(guessed.dtype, space.dtype):
            return guessed.read
    return None


def _alike(recorded: spaces.Space | None, declared: spaces.Space) -> bool:
    """Two Boxes may differ in their type and bounds, unless only one is of 0 to 255."""
    if isinstance(recorded, spaces.Box) and isinstance(declared, spaces.Box):
        return recorded.shape == declared.shape and holds_bytes(recorded) == holds_bytes(declared)
    if isinstance(recorded, spaces.Discrete) and isinstance(declared, spaces.Discrete):
        return bool(recorded.n == declared.n and recorded.start == declared.start)
    return recorded == declared


def _listed(space: spaces.Space) -> str:
    return f"{' '.join(str(space).split()):.200}"


def _lengths(observations: Any) -> set[int]:
    if isinstance(observations, dict):
        observations = tuple(observations.values())
    if isinstance(observations, tuple):
        return {length for each in observations for length in _lengths(each)}
    return {len(observations)}


def _at(observations: Any, index: int) -> Any:
    """Minari stores a dictionary or tuple of arrays, where an environment gives one of each per step."""
    if isinstance(observations, dict):
        return {key: _at(each, index) for key, each in observations.items()}
    if isinstance(observations, tuple):
        return tuple(_at(each, index) for each in observations)
    return observations[index]
