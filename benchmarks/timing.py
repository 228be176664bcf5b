"""Running a command on chosen cores, and reading its speed."""

import csv
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from tandemrl import ActivePassivePair
from tandemrl.config import build
from tandemrl.config.composer import Composer
from tandemrl.config.schema import Config
from tandemrl.config.study import Study

Figures = dict[str, float]

TANDEMRL = [sys.executable, "-m", "tandemrl"]
# The paper's settings in steady state: learning is under way, and the network chooses 99 % of the actions.
SUITES = {
    "cartpole": "env=cartpole trainer.iterations=4",
    "minatar": "env=minatar env.game=breakout epsilon.start=0.01 replay.warmup=500 trainer.iterations=3 "
    "trainer.train_steps=3000 trainer.eval_steps=10000",
    "atari": "env=atari env.game=seaquest epsilon.start=0.01 replay.warmup=200 trainer.iterations=2 "
    "trainer.train_steps=300 trainer.eval_steps=4000 env.max_episode_steps=400",
}


def configured(overrides: str) -> Config:
    """Of several values for a key, the last counts. The examples' options are there too."""
    composer = Composer(config_dir=str(Path(__file__).parents[1] / "examples"))
    return Study(composer, overrides.split(), multirun=False).first_job().config


def pair_of(config: Config) -> ActivePassivePair:
    return build.pair(config, {"passive": config}, config.schedule.plain())


def pinned(command: Sequence[str], *, cores: int | None = 1) -> str:
    """None: on all cores."""
    chosen = sorted(os.sched_getaffinity(0))[:cores]
    pin = partial(os.sched_setaffinity, 0, chosen)
    return subprocess.run(command, preexec_fn=pin, capture_output=True, text=True, check=True).stdout


def steady_rates(overrides: Sequence[str], *, cores: int | None = 1) -> Figures:
    """Steps per second of a run, or of a sweep's first, from `results.csv` less its first iteration."""
    with tempfile.TemporaryDirectory() as folder:
        pinned([*TANDEMRL, *overrides, f"output_dir={folder}"], cores=cores)
        with min(Path(folder).rglob("results.csv")).open() as file:
            rows = [row for row in csv.DictReader(file) if int(row["iteration"]) >= 2]
    columns = {
        key: [float(row[key]) for row in rows if row[key]] for key in rows[0] if key.endswith("_per_s")
    }
    return {key: statistics.harmonic_mean(values) for key, values in columns.items() if values}


def wall_clock(overrides: Sequence[str], *, cores: int = 1, folder: str | None = None) -> Figures:
    with tempfile.TemporaryDirectory() as new:
        started = time.perf_counter()
        pinned([*TANDEMRL, *overrides, f"output_dir={folder or new}"], cores=cores)
        return {"seconds": time.perf_counter() - started}


def in_turns(measures: Mapping[str, Callable[[], Figures]], repeats: int) -> dict[str, Figures]:
    """The median of each figure. Taking turns spreads the machine's noise over all that are compared."""
    rounds = [{name: measure() for name, measure in measures.items()} for _ in range(repeats)]
    return {
        name: {key: statistics.median(each[name][key] for each in rounds) for key in rounds[0][name]}
        for name in measures
    }


def print_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print()
    for row in (header, ["---"] * len(header)):
        print(f"| {' | '.join(row)} |")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
