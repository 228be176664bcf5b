"""A Minari dataset as a replay that never changes."""

import json
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from gymnasium import spaces

from tandemrl.datasets.location import data_folder
from tandemrl.envs import Space
from tandemrl.envs.gym import frame_converter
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
        self._first_action, self._convert = int(actions.start), self._converter(self._data.observation_space)
        if not self.steps:
            raise ConfigError(f"{self._name} holds no transition. Choose another.")
        self._loaded: dict[Hashable, Replay] = {}

    def _converter(self, observations: spaces.Space) -> Callable[[Any], np.ndarray]:
        """To an observation as the replay takes it."""
        space = self._space
        if space.stack > 1 and observations.shape in (space.frame, (space.stack, *space.frame)):
            if observations.dtype == space.dtype:
                return lambda observation: observation.reshape(-1, *space.frame)
        elif observations.is_np_flattenable:
            example = (convert := frame_converter(observations))(observations.sample())
            if example.shape == space.frame and np.can_cast(example.dtype, space.dtype):
                return convert
        raise ConfigError(
            f"{self._name} has observations of shape {observations.shape} and type {observations.dtype}, but "
            f"the environment's are {space.frame}, {space.dtype}. Choose the env that it was recorded in."
        )

    def loaded(self, new_replay: Callable[[int], Replay], *, key: Hashable) -> Replay:
        """Read once for as long as `key` stays the same."""
        if key not in self._loaded:
            self._loaded = {key: new_replay(self.steps)}
            for episode in self._data.iterate_episodes():
                self._add(self._loaded[key], episode)
        return self._loaded[key]

    def _add(self, replay: Replay, episode: Any) -> None:
        """An episode that stops without terminating counts as truncated."""
        length, actions = len(episode.rewards), np.ravel(episode.actions) - self._first_action
        observations = [self._convert(_at(episode.observations, index)) for index in range(length + 1)]
        in_range = ((actions >= 0) & (actions < self._space.actions)).all()
        if not (in_range and np.isfinite(episode.rewards).all() and np.isfinite(observations).all()):
            raise ConfigError(
                f"{self._name} has an unknown action, or a number that is not finite, in episode "
                f"{episode.id}. Correct or remove that episode."
            )
        stops = np.logical_or(
            episode.terminations, (episode.infos or {}).get("lost_life", np.zeros(length + 1))[1:]
        )
        replay.observe(observations[0])
        for index, step in enumerate(
            zip(actions.tolist(), episode.rewards.tolist(), stops.tolist(), strict=True)
        ):
            replay.add(step[0], observations[index + 1], step[1], not step[2], index == length - 1)


def _at(observations: Any, index: int) -> Any:
    """Minari stores a dictionary or tuple of arrays, where an environment gives one of each per step."""
    if isinstance(observations, dict):
        return {key: _at(each, index) for key, each in observations.items()}
    if isinstance(observations, tuple):
        return tuple(_at(each, index) for each in observations)
    return observations[index]
