"""Episodes as a Minari dataset."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import minari
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec
from minari.data_collector import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

from tandemrl.datasets.episodes import Episode
from tandemrl.envs import Space
from tandemrl.envs.base import unpack
from tandemrl.kernels.ring import ACTION, CONTINUES, ENDED, RAW_REWARD


def write_dataset(
    folder: Path, episodes: Iterable[Episode], space: Space, *, env: EnvSpec | None, metadata: dict[str, Any]
) -> minari.MinariDataset:
    """`folder` appears whole or not at all. Its name is the dataset's id."""
    observations: spaces.Space = _box(space.frame, space.dtype)
    if space.parts:
        observations = spaces.Dict({part.name: _box(part.shape, part.dtype) for part in space.parts})
    folder.parent.mkdir(parents=True, exist_ok=True)
    # Minari cannot write to a relative path.
    with tempfile.TemporaryDirectory(dir=folder.parent.resolve(), prefix=".") as scratch:
        (draft := Path(scratch, "draft")).mkdir()
        storage = MinariStorage.new(
            draft / "data", observations, spaces.Discrete(space.actions), env, jpeg_encoding=False
        )
        storage.update_metadata({"dataset_id": folder.name, "minari_version": minari.__version__} | metadata)
        storage.update_episodes(_buffer(number, each, space) for number, each in enumerate(episodes))
        draft.rename(folder)
    return minari.MinariDataset(folder / "data")


def _box(shape: tuple[int, ...], dtype: str) -> spaces.Box:
    low, high = {"bool": (0, 1), "uint8": (0, 255)}.get(dtype, (-np.inf, np.inf))
    return spaces.Box(low, high, shape, np.dtype(dtype).type)


def _buffer(number: int, episode: Episode, space: Space) -> EpisodeBuffer:
    table = episode.table
    stops, last = table[:, CONTINUES] == 0, np.arange(len(table)) == len(table) - 1
    terminations = stops & (table[:, ENDED] > 0)
    parts: dict[str, Any] = {
        "observations": episode.frames,
        "actions": table[:, ACTION].astype(np.int64),
        "rewards": table[:, RAW_REWARD],
        "terminations": terminations,
        "truncations": last & ~terminations,
    }
    if space.parts:
        arrays = unpack(episode.frames, space.parts)
        parts["observations"] = {part.name: array for part, array in zip(space.parts, arrays, strict=True)}
    if (lost := stops & ~terminations).any() or space.stack > 1:
        parts["infos"] = {"lost_life": np.r_[False, lost]}
    return EpisodeBuffer(id=number, **parts)
