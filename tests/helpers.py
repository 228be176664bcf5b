"""Small runs, from Python and through the command."""

import csv
import json
import os
import random
import subprocess
import sys
import time
from functools import cache, partial
from pathlib import Path

import torch
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

from tandemrl import ActivePassivePair, Epsilon, LearnerSpec, Passive, ReplaySettings, Trainer, cli
from tandemrl.commands.sweep import prepare
from tandemrl.config import build
from tandemrl.config.composer import Composer
from tandemrl.config.study import Study
from tandemrl.envs import ClassicControl
from tandemrl.networks import MLP
from tandemrl.runs.folder import find_runs
from tandemrl.runs.placement import place
from tandemrl.sweep.runner import Runner
from tandemrl.tandem.record import ACTORS

TESTS = Path(__file__).parent
COMMAND = [str(Path(sys.executable).with_name("tandemrl"))]
ALL_CORES = os.environ | {"PYTHONPATH": os.pathsep.join([str(TESTS), str(TESTS.parent / "src")])}
# Tests run side by side already, and each further worker of a sweep takes seconds to start.
ONE_CORE = {"LOKY_MAX_CPU_COUNT": "1"}
ENVIRONMENT = ALL_CORES | ONE_CORE
REFERENCE = {c["name"]: c for c in json.loads((TESTS / "data/reference_values.json").read_bytes())["cases"]}
COMPOSER = Composer()
EXAMPLES = TESTS.parent / "examples"

# Any suite, in a moment. The replay wraps around, and targets are copied within an iteration.
SHORT = [
    "trainer.iterations=3",
    "trainer.train_steps=90",
    "trainer.eval_steps=30",
    "trainer.device=cpu",
    "replay.capacity=100",
    "replay.warmup=20",
    "replay.batch_size=16",
    "agent.target_period=25",
    "epsilon.end=0.2",
    "env.max_episode_steps=30",
]
TINY = [*SHORT, "network.width=16"]
R2D2 = [
    "experiment=r2d2",
    "env=cartpole",
    *TINY,
    "network.memory=8",
    "collector.actors=3",
    "agent.update_period=6",
    "agent.n_step=3",
    "replay.warmup=30",
    "replay.batch_size=4",
    "replay.burn_in=2",
    "replay.sequence_length=6",
    "replay.sequence_period=4",
]
SMALL = LearnerSpec(network=MLP(width=16), target_period=25)


def small_pair(passive=None, *, env=None, **options):
    """`passive` is the options of one passive learner, which by default has the active one's recipe."""
    defaults = {
        "active": SMALL,
        "replay": ReplaySettings(capacity=200, warmup=20, batch_size=16),
        "epsilon": Epsilon(start=0.2, end=0.2),
    }
    options = defaults | options
    learners = options.pop(
        "learners", {"passive": Passive(**{"learner": options["active"]} | (passive or {}))}
    )
    return ActivePassivePair(env or partial(ClassicControl, "cartpole"), passive=learners, **options)


def fit(pair, **settings):
    defaults = {"iterations": 3, "train_steps": 100, "eval_steps": 50, "device": "cpu"}
    Trainer(**defaults | settings).fit(pair)
    return pair


def reproducible(rows, agent=None):
    """Without the wall-clock columns. Given an `agent`, its rows alone, without its name."""
    clock = ("_seconds", "_per_s", "wall_time", *(["agent"] if agent else []))
    kept = [row for row in rows if agent in (None, row["agent"])]
    assert kept
    return [{key: value for key, value in row.items() if not key.endswith(clock)} for row in kept]


def same_tensors(a, b):
    return a.keys() == b.keys() and all(torch.equal(a[name], b[name]) for name in a)


def results(folder, agent=None):
    with (Path(folder) / "results.csv").open(newline="") as file:
        return reproducible(list(csv.DictReader(file)), agent)


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def results_by_job(root):
    return {folder.config().digest(): results(folder.path) for folder in find_runs(Path(root))}


def scalars(folder, tag):
    """Every (step, value) in the event files, doubled ones included."""
    return [
        (event.step, value.simple_value)
        for path in sorted(Path(folder).glob("events.*"))
        for event in LegacyEventFileLoader(str(path)).Load()
        for value in event.summary.value
        if value.tag == tag
    ]


def command(*arguments, status=0, **options):
    """The real command, in a process of its own."""
    done = subprocess.run(
        [*COMMAND, *arguments], capture_output=True, text=True, timeout=400, **{"env": ENVIRONMENT} | options
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert status == 1 or "Traceback" not in done.stderr, done.stderr
    return done


def start(*arguments, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(
        [*COMMAND, *arguments], start_new_session=True, **{"env": ENVIRONMENT} | pipes | options
    )


def call(*arguments):
    """The command in this process, which saves loading torch."""
    assert cli._dispatch(list(arguments)) == 0


def jobs(*arguments):
    folders = [text.partition("=")[2] for text in arguments if text.startswith("--config-dir=")]
    composer = _composer(str(Path(folders[0]).resolve())) if folders else COMPOSER
    return Study(composer, [text for text in arguments if not text.startswith("-")], multirun=True).jobs()


@cache
def _composer(folder):
    return Composer(config_dir=folder)


def placed(root, *arguments):
    chosen = place(jobs(*arguments), Path(root), is_sweep=True)
    for job in chosen:
        prepare(job)
    return chosen


def run_together(chosen, should_stop=lambda: False):
    """As one worker of a sweep would. Returns the errors."""
    runner = Runner(command="test", should_stop=should_stop)
    runner.run(chosen)
    return runner.errors


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.005)


def trained(*overrides):
    """The pair of the one job that the overrides describe, trained in this process without a folder."""
    (job,) = jobs(*overrides)
    pair = build.pair(job.config, {"passive": job.config}, job.config.schedule.plain())
    Trainer(**build.trainer_settings(job.config), callbacks=build.callbacks(job.config)).fit(pair)
    return pair


def assert_null_control(pair):
    assert same_tensors(pair.active.tensors, pair.learners["passive"].tensors)
    rows = (reproducible(pair.results, name) for name in ("active", "passive"))
    for active, passive in zip(*rows, strict=True):
        assert {key: value for key, value in active.items() if key not in ACTORS}.items() <= passive.items()
        assert passive.get("argmax_disagreement", 0) == passive.get("overestimation", 0) == 0


def in_parts(job):
    """Train a placed job, stopping it at ever longer intervals. Needs `trainer.PROGRESS_SECONDS` to be 0."""
    generator, stops = random.Random(0), 0
    while not job.finished:
        chances = iter(range(generator.randrange(2, 6 + 8 * stops)))
        assert run_together([job], lambda: next(chances, None) is None) == []  # noqa: B023
        stops += 1
    assert stops > 1
