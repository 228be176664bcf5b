"""`Trainer(output_dir=...)`: a run from Python gets the command's folder."""

import signal
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import gymnasium
import pytest
import torch
import toy_envs
from helpers import ENVIRONMENT, SMALL, TINY, call, contents, fit, jobs, reproducible, results, small_pair

from tandemrl import (
    Callback,
    ConfigError,
    LearnerSpec,
    Passive,
    ReplaySettings,
    Schedule,
    Trainer,
    analysis,
    trainer,
)
from tandemrl.algorithms import CQL, QRDQN, Sarsa
from tandemrl.callbacks import CSVLogger, FeatureRank
from tandemrl.envs import ClassicControl, GymEnv, MinAtar
from tandemrl.execution import stretches
from tandemrl.networks import MLP, MinAtar2D
from tandemrl.optim import Adam, RMSProp, TorchOptimizer
from tandemrl.runs import describe
from tandemrl.runs.describe_env import env_section
from tandemrl.runs.folder import RunFolder, find_runs

LENGTH = {"train_steps": 90, "eval_steps": 30}
SARSA = SMALL.model_copy(update={"algorithm": Sarsa()})


def like_tiny(**options):
    """The pair of the overrides `TINY`."""
    return small_pair(
        env=lambda: ClassicControl("cartpole", max_episode_steps=30),
        replay=ReplaySettings(capacity=100, warmup=20, batch_size=16),
        **options,
    )


def spec(**changes):
    return SMALL.model_copy(update=changes)


@pytest.mark.parametrize(
    ("typed", "options"),
    [
        ("", {}),
        ("passive=sarsa passive.updates=2", {"passive": {"learner": SARSA, "updates": 2}}),
        (
            "passive=cql passive.alpha=0.5 passive.network.width=8 passive.agent.discount=0.5 "
            "passive.agent.loss=huber",
            {
                "passive": {
                    "learner": spec(
                        algorithm=CQL(alpha=0.5, loss="huber"), network=MLP(width=8), discount=0.5
                    )
                }
            },
        ),
        (
            "optimizer._target_=torch.optim.SGD optimizer.lr=0.01 seed=3",
            {
                "active": spec(optimizer=TorchOptimizer(kind=torch.optim.SGD, arguments={"lr": 0.01})),
                "seed": 3,
            },
        ),
        (
            "schedule=groundhog schedule.fork_iteration=1",
            {"schedule": Schedule(fork_iteration=1, rewinds=True)},
        ),
    ],
)
def test_a_pair_is_the_job_that_the_command_would_make_of_it(typed, options):
    (job,) = jobs(*TINY, *typed.split())
    (config,) = describe.configs(Trainer(**LENGTH), like_tiny(**options)).values()
    assert config.differences(job.config) == []


@pytest.mark.parametrize(
    "options",
    [
        {
            "env": partial(MinAtar, "breakout", max_episode_steps=20),
            "active": LearnerSpec(network=MinAtar2D(width=8)),
        },
        {"env": lambda: gymnasium.make("FrozenLake-v1", is_slippery=False, max_episode_steps=9)},
        {
            "env": lambda: GymEnv(
                "CartPole-v1", wrappers=[partial(gymnasium.wrappers.FrameStackObservation, stack_size=2)]
            )
        },
        {"env": partial(toy_envs.Treadmill, reward=2.0)},
        {"passive": {"learner": spec(optimizer=RMSProp(), algorithm=QRDQN(quantiles=3), n_step=2)}},
        {"active": spec(optimizer=Adam(clip_norm=0.1)), "passive": {"learner": SMALL}, "reward_clip": 0.5},
    ],
)
def test_the_command_continues_a_run_from_python_exactly(options):
    probe = {"callbacks": [FeatureRank(delta=0.1)]}
    fit(small_pair(**options), output_dir="whole", **probe)
    fit(small_pair(**options), output_dir="run", iterations=1, **probe)
    call("--config-dir=run", "--config-name=config", "trainer.iterations=3", "output_dir=run")
    assert results("run") == results("whole")


@pytest.mark.filterwarnings("ignore:.*has not learnt")
def test_a_run_from_python_is_listed_reported_and_evaluated(capsys):
    pair = fit(like_tiny(), output_dir=Path("run"), **LENGTH)
    call(*TINY, "output_dir=command")
    assert results("run") == results("command")
    assert list(analysis.load("run").eval_return) == [row["eval_return"] for row in pair.results]
    capsys.readouterr()
    call("status", "run")
    call("evaluate", "run", "--episodes=2")
    assert "1 finished.\nStep 270" in capsys.readouterr().out


def test_a_new_pair_or_the_same_one_continues_and_a_finished_one_only_loads():
    expected = reproducible(fit(small_pair({"own_data": 0.5}), iterations=4).results)
    fit(small_pair({"own_data": 0.5}), output_dir="run", iterations=1)
    pair = fit(small_pair({"own_data": 0.5}), output_dir="run", iterations=2)
    fit(pair, output_dir="run", iterations=3)
    assert (
        reproducible(fit(small_pair({"own_data": 0.5}), output_dir="run", iterations=4).results) == expected
    )
    before = contents("run")
    assert (
        reproducible(fit(small_pair({"own_data": 0.5}), output_dir="run", iterations=4).results) == expected
    )
    with pytest.raises(ConfigError, match="has changed since"):
        fit(pair, output_dir="run", iterations=5)
    with pytest.raises(ConfigError, match=r"passive\.own_data=0\.2 \(stored: 0\.5\)"):
        fit(small_pair({"own_data": 0.2}), output_dir="run", iterations=5)
    assert contents("run") == before


def test_ctrl_c_saves_and_then_interrupts_the_script(monkeypatch):
    class PressCtrlC(Callback):
        def on_progress(self, trainer, pair):
            if 130 < pair.step < 140:
                signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(trainer, "PROGRESS_SECONDS", 0)
    monkeypatch.setattr(stretches, "LONGEST_COMPILED_STRETCH", 1)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        fit(pair := small_pair(), output_dir="run", callbacks=[PressCtrlC()])
    status = RunFolder(Path("run")).status()
    assert (status.state, status.step) == ("stopped", pair.step)
    assert 130 < pair.step < 200
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert reproducible(fit(pair, output_dir="run").results) == reproducible(fit(small_pair()).results)


def test_each_passive_learner_gets_a_folder_and_one_added_later_catches_up():
    both = {"dqn": SMALL, "sarsa": SARSA}
    three = both | {"twice": Passive(updates=2, replay_capacity=300)}
    fit(small_pair(learners=both), output_dir="runs", iterations=2)
    pair = fit(small_pair(learners=three), output_dir="runs")
    assert reproducible(pair.results) == reproducible(fit(small_pair(learners=three)).results)
    folders = find_runs(Path("runs"))
    assert [folder.path.name[:-9] for folder in folders] == [f"passive={name}_seed=0" for name in three]
    fit(small_pair({"learner": SARSA}), output_dir="alone")
    assert results(folders[1].path) == results("alone")


def test_a_learner_that_cannot_repeat_the_others_active_agent_does_not_join_them():
    both = {"dqn": SMALL, "sarsa": SARSA}
    pair = partial(small_pair, env=toy_envs.Unseeded)
    fit(pair(learners=both), output_dir="runs", iterations=1)
    fit(pair(learners=both), output_dir="runs", iterations=2)
    before = {folder.path: contents(folder.path) for folder in find_runs(Path("runs"))}
    with pytest.raises(ConfigError, match=r"\['dqn', 'sarsa'\] and \['twice'\] have followed different"):
        fit(pair(learners=both | {"twice": Passive(updates=2)}), output_dir="runs")
    assert {path: contents(path) for path in before} == before


def test_what_a_folder_would_not_show_is_refused():
    edited = small_pair()
    edited.active.tensors["online"].mul_(2)
    lock = threading.Lock()
    cases = [
        (edited, {}, "trained or changed"),
        (fit(small_pair(), iterations=1), {}, "trained or changed"),
        (small_pair(learners={"a": SMALL, "b": SMALL}), {}, "a and b have the same settings"),
        (small_pair(), {"callbacks": [CSVLogger("other")]}, "Remove CSVLogger"),
        (
            small_pair(env=lambda: toy_envs.Treadmill(reward=lock.locked())),
            {},
            "environment.*refers to a lock",
        ),
    ]
    for pair, options, message in cases:
        with pytest.raises(ConfigError, match=message):
            fit(pair, output_dir="run", **options)
    assert not Path("run").exists()


def test_environments_that_differ_in_any_way_are_told_apart():
    def heavy(gravity):
        env = gymnasium.make("CartPole-v1")
        env.unwrapped.gravity = gravity
        return env

    def scaled(factor):
        return lambda: gymnasium.wrappers.TransformReward(gymnasium.make("CartPole-v1"), lambda r: factor * r)

    def makers():
        return [
            lambda: gymnasium.make("CartPole-v1"),
            lambda: gymnasium.make("CartPole-v1", max_episode_steps=50),
            lambda: gymnasium.make("CartPole-v1", sutton_barto_reward=True),
            lambda: heavy(20),
            lambda: heavy(21),
            scaled(2),
            scaled(3),
            lambda: toy_envs.Treadmill(reward=1),
            lambda: toy_envs.Treadmill(reward=2),
        ]

    first, second = ([repr(env_section(make)) for make in makers()] for _ in range(2))
    assert first == second
    assert len(set(first)) == len(first)


SCRIPT = """
import argparse, functools, sys
import gymnasium, numpy as np, torch
from tandemrl import ActivePassivePair, LearnerSpec, ReplaySettings, Trainer
from tandemrl.algorithms import DQN
from tandemrl.networks import TorchNetwork

args = argparse.Namespace(iterations=1, length=5)
WEIGHT = 0.5

@functools.cache
def weight():
    return WEIGHT

class Corridor(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Discrete(9), gymnasium.spaces.Discrete(2)
    def __init__(self, length):
        self.length = length
    def reset(self, *, seed=None, options=None):
        self.place = 0
        return 0, {}
    def step(self, action):
        self.place += action
        return self.place, -1.0, self.place == self.length, False, {}

class Net(torch.nn.Sequential):
    def __init__(self, shape, outputs):
        super().__init__(torch.nn.Linear(shape[0], outputs, bias=True))

class Mine(DQN):
    power: int = 1
    def losses(self, batch, own, active, *, gamma):
        losses, usable = super().losses(batch, own, active, gamma=gamma)
        return weight() * losses ** self.power, usable

pair = ActivePassivePair(
    lambda: gymnasium.wrappers.TimeLimit(Corridor(args.length), 20),
    active=LearnerSpec(network=TorchNetwork(module=Net)),
    passive={"mine": LearnerSpec(network=TorchNetwork(module=Net), algorithm=Mine())},
    replay=ReplaySettings(capacity=100, warmup=20, batch_size=8),
)
Trainer(iterations=args.iterations, train_steps=50, eval_steps=10, output_dir=FOLDER).fit(pair)
"""


def run_as_notebook(text, folder="run"):
    exec(text, {"__name__": "__main__", "FOLDER": folder})


def test_a_script_resumes_in_a_new_process_after_edits_that_change_nothing():
    Path("train.py").write_text(f"FOLDER = 'run'\n{SCRIPT}\nassert 'hydra' not in sys.modules")
    subprocess.run([sys.executable, "train.py"], check=True, env=ENVIRONMENT | {"PYTHONHASHSEED": "1"})
    longer = SCRIPT.replace("iterations=1", "iterations=3").replace(
        "gamma):\n", 'gamma):\n        """Scaled."""\n\n        # As in DQN.\n'
    )
    run_as_notebook(longer)
    run_as_notebook(longer, "whole")
    assert results("run") == results("whole")
    assert RunFolder(Path("run")).provenance()["earlier"][0]["command"] == "python train.py"
    with pytest.raises(ConfigError, match="only the script that trained it has"):
        call("evaluate", "run", "--config-dir=.")


def test_a_script_is_refused_after_any_edit_to_what_it_trains():
    run_as_notebook(SCRIPT)
    before = contents("run")
    for old, new, key in [
        ("weight() * losses", "weight() + losses", "passive"),
        ("WEIGHT = 0.5", "WEIGHT = 0.6", "passive"),
        ("power: int = 1", "power: int = 2", "passive"),
        ("bias=True", "bias=False", "network"),
        ("-1.0", "-2.0", "env"),
        ("length=5", "length=6", "env"),
        ("20),\n    active", "21),\n    active", "env"),
    ]:
        assert old in SCRIPT
        with pytest.raises(ConfigError, match=rf"other settings: {key}\._code_"):
            run_as_notebook(SCRIPT.replace(old, new))
    assert contents("run") == before
