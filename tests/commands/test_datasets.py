"""Minari datasets, read back with Minari itself, and learnt from."""

import json
from functools import partial
from pathlib import Path

import gymnasium
import minari
import numpy as np
import pytest
import torch
import toy_envs
from helpers import (
    R2D2,
    SHORT,
    TESTS,
    TINY,
    call,
    in_parts,
    placed,
    reproducible,
    results,
    run_together,
    trained,
)
from minari.data_collector import EpisodeBuffer

from tandemrl import ConfigError, trainer
from tandemrl.datasets.reading import Dataset
from tandemrl.envs import Env, GymEnv
from tandemrl.errors import TandemError
from tandemrl.kernels.ring import CONTINUES
from tandemrl.replay import Replay
from tandemrl.runs import recorder

DATASET = "run/minari/replay-v0"
_RESET, _STEP = Env.reset, Env.step


@pytest.fixture
def played(monkeypatch):
    """By environment, each step's frame, action, reward, next frame, and whether it terminated or ended."""
    steps, latest, reset, step = {}, {}, _RESET, _STEP

    def frame(env, observation):
        return (observation[-1] if env.space.stack > 1 else observation).tobytes()

    def noting_reset(env, seed):
        latest[env] = frame(env, observation := reset(env, seed))
        return observation

    def noting_step(env, action):
        observation, reward, continues, ended = outcome = step(env, action)
        before, latest[env] = latest[env], frame(env, observation)
        steps.setdefault(env, []).append((before, action, reward, latest[env], ended and not continues))
        return outcome

    monkeypatch.setattr(Env, "reset", noting_reset)
    monkeypatch.setattr(Env, "step", noting_step)
    return steps


def transitions(dataset):
    assert all(
        (each.terminations ^ each.truncations).tolist() == [*[False] * (len(each) - 1), True]
        for each in dataset
    )
    return [
        (
            each.observations[t].tobytes(),
            each.actions[t],
            each.rewards[t],
            each.observations[t + 1].tobytes(),
            each.terminations[t],
        )
        for each in dataset
        for t in range(len(each))
    ]


@pytest.mark.parametrize(
    "typed", ["env=cartpole env.reward_clip=0.5", "env=minatar", "env=atari env.max_episode_steps=60"]
)
def test_the_replay_is_exported_transition_by_transition_and_read_back(typed, played, monkeypatch):
    typed = *SHORT, *typed.split(), "trainer.eval_steps=0", "agent.update_period=999", "epsilon.end=1"
    call(*typed, "output_dir=run")
    call("export", "run")
    monkeypatch.setenv("MINARI_DATASETS_PATH", "run/minari")
    assert transitions(minari.load_dataset("replay-v0")) == next(iter(played.values()))[-100:]
    pair = trained(*typed, "passive.dataset=replay-v0")
    # All but the first few, whose stacks and ages lack the start of their episode.
    ours, read = (
        pair.replay.gather(np.arange(174, 269)),
        pair.passive["passive"].dataset.gather(np.arange(4, 99)),
    )
    assert torch.equal(ours.frames, read.frames) and torch.equal(ours.table[:, :4], read.table[:, :4])
    assert not ours.table[:, 2].all()
    if "env=minatar" in typed:
        with pytest.raises(ConfigError, match="is from breakout"):
            call(*typed, "passive.dataset=replay-v0", "env.game=asterix")


@pytest.mark.parametrize("compiled", [False, True])
def test_a_recorded_run_is_exported_whole_however_often_it_was_stopped(compiled, played, monkeypatch):
    typed = *TINY, "trainer.eval_steps=0", "replay.capacity=20"
    trained(*typed)
    expected = list(next(iter(played.values())))
    if compiled:  # The loop stands in only for environments' code that is unchanged.
        monkeypatch.setattr(Env, "reset", _RESET)
        monkeypatch.setattr(Env, "step", _STEP)
    monkeypatch.setattr(recorder, "_SHORTEST_RECORDED_CHUNK", 0)
    monkeypatch.setattr(trainer, "PROGRESS_SECONDS", 0)
    in_parts(placed("sweep", *typed, "replay.record=true")[0])
    call("export", "sweep", "--to", "all-v3")
    dataset = minari.MinariDataset("all-v3/data")
    assert transitions(dataset) == expected and len(expected) == 270
    assert dataset.recover_environment().spec.max_episode_steps == 30


def test_each_actors_episodes_are_exported(played):
    call(*R2D2, "replay.record=true", "trainer.eval_steps=0", "output_dir=run")
    call("export", "run")
    found, steps = transitions(minari.MinariDataset(f"{DATASET}/data")), list(played.values())
    assert len(steps) == 3
    # Only an actor's newest step lacks its outcome.
    assert (
        {step for own in steps for step in own[:-1]} <= set(found) <= {step for own in steps for step in own}
    )
    assert len(found) == len(set(found))


def chain_dataset(name, reward=1.0, **spaces):
    """Made by Minari, with discrete observations: moving on twice from state 1 pays `reward`."""
    episodes = [
        EpisodeBuffer(None, None, None, [1, 2, 3], [1, 1], [0.0, reward], [False, True], [False, False]),
        *(EpisodeBuffer(None, None, None, [state, 3], [0], [0.0], [True], [False]) for state in (1, 2)),
    ]
    spaces = {
        "observation_space": gymnasium.spaces.Discrete(4),
        "action_space": gymnasium.spaces.Discrete(2),
    } | spaces
    with pytest.warns(UserWarning):
        minari.create_dataset_from_buffers(name, episodes, **spaces)
    return f"passive.dataset={Path('datasets', name)}"


@pytest.fixture
def chain(monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("datasets").resolve()))
    return (
        *SHORT,
        "env=gym",
        "env.id=toy_envs:Chain-v0",
        "network.depth=0",
        "optimizer.lr=0.02",
        "agent.discount=0.5",
    )


def test_a_passive_learner_finds_the_values_of_a_dataset_and_leaves_the_active_agent_alone(chain):
    typed = *chain, "trainer.train_steps=600"
    pair = trained(*typed, chain_dataset("other-v0", reward=0.6))  # The environment itself pays 1.
    q = pair.learners["passive"].online(torch.eye(4)[1:3])
    assert q.flatten().tolist() == pytest.approx([0, 0.3, 0, 0.6], abs=0.02)
    assert reproducible(pair.results, "active") == reproducible(trained(*typed).results, "active")


def test_another_dataset_under_the_same_name_is_not_resumed(chain):
    call(*chain, chain_dataset("data-v0"), "output_dir=run")
    assert float(results("run")[-1]["loss"]) > 0
    queued = placed("sweep", *chain, "passive.dataset=data-v0")
    minari.delete_dataset("data-v0")
    with pytest.raises(ConfigError, match=r"other settings: passive\.dataset_hash"):
        call(*chain, chain_dataset("data-v0", reward=0.5), "output_dir=run", "trainer.iterations=9")
    assert "has changed since" in str(run_together(queued)[0])


def test_datasets_that_do_not_fit_or_would_run_code_are_refused(chain):
    path = Path("datasets/code-v0/data/metadata.json")
    cases = {
        "passive.dataset=nowhere": "neither",
        chain_dataset("actions-v0", action_space=gymnasium.spaces.Discrete(3)): "has the actions",
        chain_dataset("states-v0", observation_space=gymnasium.spaces.Discrete(5)): "has observations",
        chain_dataset("nan-v0", reward=np.nan): "not finite, in episode 0",
        chain_dataset("code-v0"): "would run its code",
    }
    path.write_text(
        json.dumps({k: v for k, v in json.loads(path.read_text()).items() if k != "action_space"})
    )
    for typed, message in cases.items():
        with pytest.raises(TandemError, match=message):
            call(*chain, typed)


def test_export_overwrites_nothing_and_names_a_dropped_replay():
    call(*TINY, "output_dir=run")
    call("export", "run")
    for typed, message in (("", "will not be overwritten"), ("--to data", "a name and a version")):
        with pytest.raises(ConfigError, match=message):
            call("export", "run", *typed.split())
    call(*TINY, "output_dir=run", "checkpoint.keep_replay=false")
    with pytest.raises(ConfigError, match="was dropped"):
        call("export", "run", "--to", "again-v0")


def recorded(name, space, observations, changes=None):
    """A dataset of a sound episode of three steps, then one with these `changes`."""
    parts = {
        "observations": observations,
        "actions": np.zeros(3, int),
        "rewards": np.ones(3),
        "terminations": np.arange(3) == 2,
        "truncations": np.zeros(3, bool),
    }
    episodes = [EpisodeBuffer(**parts), EpisodeBuffer(**parts | (changes or {}))]
    with pytest.warns(UserWarning):
        minari.create_dataset_from_buffers(
            name, episodes, observation_space=space, action_space=gymnasium.spaces.Discrete(2)
        )
    return name


def read(name, env):
    new_replay = partial(Replay, env.space, device=torch.device("cpu"), discounts=[1.0])
    replay = Dataset(name, env.space).loaded(new_replay, key=0)
    return replay.gather(np.arange(replay.count))


def test_columns_of_a_dataset_are_read_like_flat_arrays(chain):
    env = GymEnv(toy_envs.Chain)
    columns = {
        "terminations": (np.arange(3) == 2)[:, None],
        "actions": np.zeros((3, 1), int),
        "rewards": np.ones((3, 1)),
    }
    table = read(recorded("columns-v0", env.wrapped.observation_space, np.arange(4), columns), env).table
    assert table[:, CONTINUES].tolist() == [1, 1, 0] * 2
    assert torch.equal(table[:3], table[3:])


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"observations": np.arange(3)}, "3 observations, where its 3 steps need 4"),
        ({"observations": np.arange(5) % 4}, "5 observations"),
        ({"observations": np.arange(1, 5)}, r"the value 4 in its observation, declared as Discrete\(4\)"),
        ({"observations": np.zeros((4, 2), int)}, r"the shape \(2,\)"),
        ({"terminations": np.ones(1, bool)}, r"terminations of shape \(1,\)"),
        ({"rewards": np.ones((3, 2))}, r"rewards of shape \(3, 2\)"),
        ({"rewards": np.full(3, 1e39)}, "not finite"),
        ({"actions": np.zeros(4, int)}, r"actions of shape \(4,\)"),
        ({"actions": np.full(3, 0.5)}, "an unknown action"),
    ],
)
def test_a_misshapen_episode_is_refused_by_its_number(chain, changes, message):
    env = GymEnv(toy_envs.Chain)
    with pytest.raises(ConfigError, match=message) as raised:
        read(recorded("bad-v0", env.wrapped.observation_space, np.arange(4), changes), env)
    assert "episode 1" in str(raised.value).lower()


def test_a_dataset_goes_through_the_environments_rule(chain):
    boards = np.random.default_rng(0).integers(2, size=(4, 3, 3, 3), dtype=np.uint8)
    space = gymnasium.spaces.Box(0, 1, (3, 3, 3), np.uint8)
    env = GymEnv(toy_envs.Fixed(space), observation_layout="channels_first")
    frames = read(recorded("boards-v0", space, boards), env).frames
    np.testing.assert_array_equal(frames[:3, 0], boards[:3].transpose(0, 2, 3, 1))
    pixels = recorded("pixels-v0", gymnasium.spaces.Box(0, 255, (3, 3, 3), np.uint8), boards * 255)
    with pytest.raises(ConfigError, match=r"has observations of Box\(0, 255"):
        read(pixels, env)


@pytest.mark.parametrize(
    "typed",
    [
        "env._target_=toy_envs.Cockpit",
        "env=gym env.id=toy_envs:Pictures-v0 env.kwargs.shape=[3,3,3] env.observation_layout=channels_first",
        "env=gym env.id=toy_envs:Lottery-v0",
    ],
)
def test_any_observation_is_exported_and_read_back(typed):
    typed = *TINY, *typed.split(), "trainer.iterations=1"
    call(*typed, "output_dir=run")
    call("export", "run", "--config-dir", str(TESTS))
    pair = trained(*typed, f"passive.dataset={DATASET}")
    ours, found = (each.gather(np.arange(90)) for each in (pair.replay, pair.passive["passive"].dataset))
    assert torch.equal(ours.frames, found.frames)
    if pair.space.parts:
        observations = minari.MinariDataset(f"{DATASET}/data")[0].observations
        assert {name: each.shape[1:] for name, each in observations.items()} == {
            "camera": (5, 5, 3),
            "gear": (2,),
            "speed": (1,),
        }
