"""`tandemrl export RUN`."""

import dataclasses
import re
from contextlib import closing
from functools import partial
from pathlib import Path

from tandemrl.commands.stored import Stored, allow_code, read_stored
from tandemrl.config import build
from tandemrl.datasets import episodes
from tandemrl.envs import ClassicControl
from tandemrl.errors import ConfigError
from tandemrl.runs.saver import load, load_agent
from tandemrl.utils.optional import require
from tandemrl.utils.progress import counted


def export(root: Path, *, to: Path | None, config_dir: str | None) -> int:
    require("minari", wanted_by="tandemrl export")
    print(read_stored(root, partial(_export, to=to, config_dir=config_dir)))
    return 0


def _export(stored: Stored, *, to: Path | None, config_dir: str | None) -> str:
    from tandemrl.datasets.writing import write_dataset

    config, store, manifest = stored
    folder = to or store.folder.parent / "minari" / "replay-v0"
    if not re.fullmatch(r"[-\w]+-v\d+", folder.name):
        raise ConfigError(f"--to {folder} must end in a Minari id: a name and a version, as in cartpole-v0.")
    if folder.exists():
        raise ConfigError(f"{folder} exists, and will not be overwritten. Choose another with --to.")
    if not manifest.replay:
        cause = (
            "is empty. Let it run first"
            if manifest.replay == []
            else "was dropped (checkpoint.keep_replay=false)"
        )
        raise ConfigError(f"The replay of {store.folder.parent} {cause}.")
    allow_code(config, config_dir, sections=("env",))
    with closing(build.make_env(config.env)) as env:
        space, spec = env.space, env.unwrapped.spec if isinstance(env, ClassicControl) else None
    if spec:
        spec = (
            None
            if config.env.sticky_actions
            else dataclasses.replace(spec, max_episode_steps=env.max_episode_steps)
        )
    # Chunks hold a little more than the replay does, depending on when they were saved.
    first = 0 if config.replay.record else _first_row(stored)
    needed = [chunk for chunk in manifest.replay if chunk.stop > first]
    chunks = (
        load(store, chunk.file) for chunk in counted(needed, "Writing", total=len(needed), unit="chunks")
    )
    if config.replay.sequence_length:
        played = episodes.from_rows(chunks, first=first)
    else:
        collector = load_agent(store, manifest, manifest.active)["collector"]
        unfinished = {needed[-1].stop: collector["observation"]} | collector["breaks"]
        last_frames = {
            count: (each[-1] if space.stack > 1 else each).numpy() for count, each in unfinished.items()
        }
        played = episodes.from_transitions(chunks, last_frames, first=first)
    about = {
        "algorithm_name": config.active.name,
        "frame_stack": space.stack,
        "tandemrl": config.plain() | {"output_dir": None},
    }
    dataset = write_dataset(folder, played, space, env=spec, metadata=about)
    what = "all of the run's play" if not first else "the replay"
    return (
        f"Wrote {what}: {dataset.total_steps:,} transitions in {dataset.total_episodes:,} episodes.\n"
        f"In Python: minari.MinariDataset({str(folder / 'data')!r})"
    )


def _first_row(stored: Stored) -> int:
    assert stored.manifest.replay
    rows = stored.config.replay.capacity // stored.config.collector.actors
    return max(0, stored.manifest.replay[-1].stop - rows)
