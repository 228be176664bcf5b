import math
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
import toy_envs
from helpers import SHORT, call, results

from tandemrl.envs import Atari, ClassicControl, GymEnv, MinAtar
from tandemrl.envs.atari import _reference_scores
from tandemrl.replay import Encoder
from tandemrl.utils import games


def episode(env, seed, actions):
    steps = [(env.reset(seed), 0, True, False)]
    for action in actions:
        steps.append(env.step(action))
        if steps[-1][3]:
            break
    return steps


@pytest.mark.parametrize(
    "choice",
    [
        *(f"env={name} network.width=8" for name in ("acrobot", "mountaincar", "lunarlander")),
        *(f"env=minatar env.game={game}" for game in games.MINATAR),
        "env=minatar network=minatar_2d",
        "env=atari env.game=Pong env.sticky_actions=0.25 trainer.train_steps=10 network.width=8",
        "env=gym env.id=FrozenLake-v1 env.kwargs.is_slippery=false network.width=8",
        "env=gym env.id=Blackjack-v1 network.width=8",
        "env=gym env.id=MinAtar/Breakout-v1",
        "env=gym env.id=toy_envs:Pictures-v0",
        "env=gym env.id=toy_envs:Pictures-v0 env.kwargs.shape=[3,12,12]",
    ],
)
def test_both_agents_train(choice):
    call(*SHORT, "trainer.iterations=2", *choice.split(), "output_dir=run")
    rows = results("run")
    assert [(row["iteration"], row["agent"]) for row in rows] == [
        (i, a) for i in "012" for a in ("active", "passive")
    ]
    assert all(
        math.isfinite(float(row[key])) for row in rows[-2:] for key in ("loss", "eval_return", "mean_q")
    )


@pytest.mark.parametrize(
    "make",
    [
        partial(ClassicControl, "lunarlander", sticky_actions=0.5),
        partial(MinAtar, "seaquest", sticky_actions=0.9),
        partial(GymEnv, "MinAtar/Breakout-v0", kwargs={"sticky_action_prob": 0.9}),
        partial(Atari, "breakout", sticky_actions=0.25),
    ],
)
def test_a_seed_and_actions_replay_whatever_came_before(make):
    env, actions = make(), np.random.default_rng(0).integers(4, size=60).tolist()
    first = episode(env, 2**40 + 7, actions)
    episode(env, 1, [3] * 9)
    np.testing.assert_equal(episode(env, 2**40 + 7, actions), first)


def test_classic_caps_replace_gyms_and_truncate():
    steps = episode(ClassicControl("mountaincar"), 0, [1] * 999)
    assert len(steps) - 1 == 600
    assert steps[-1][2:] == (True, True)


def test_classic_bounds_map_to_plus_and_minus_one_unclipped():
    encode = Encoder(ClassicControl("mountaincar").space, torch.device("cpu"))
    encoded = encode(torch.tensor([[-1.2, 0.07], [0.6, -0.14]]))
    torch.testing.assert_close(encoded, torch.tensor([[-1.0, 1.0], [1.0, -2.0]]))


def test_every_environment_has_a_cap():
    assert MinAtar("seaquest").max_episode_steps == GymEnv(toy_envs.Chain()).max_episode_steps == 27_000
    assert GymEnv("CartPole-v1").max_episode_steps == 500


def test_sticky_actions_repeat_as_often_as_asked():
    class Echo(toy_envs.Lottery):
        def step(self, action):
            return 0, float(action), False, False, {}

    taken = [step[1] for step in episode(GymEnv(Echo(), sticky_actions=0.25), 0, [0, 1] * 2000)[1:]]
    # A step is wrong if it repeats a right one: w = (1 - w) / 4.
    assert np.mean(np.array(taken) != [0, 1] * 2000) == pytest.approx(0.2, abs=0.02)


def test_observations_that_an_environment_reuses_are_copied():
    class Reuses(gymnasium.Env):
        observation_space, action_space = gymnasium.spaces.Box(0, 9, (1,)), gymnasium.spaces.Discrete(2)
        buffer = np.zeros(1, np.float32)

        def reset(self, *, seed=None, options=None):
            return self.buffer, {}

        def step(self, action):
            self.buffer += 1
            return self.buffer, 0, False, False, {}

    assert [step[0][0] for step in episode(GymEnv(Reuses()), 0, [0, 0])] == [0, 1, 2]


def test_atari_lost_life_stops_bootstrapping_but_not_the_episode():
    steps = episode(Atari("breakout"), 0, [1] * 2000)  # Serves, and never moves.
    assert [step[3] for step in steps if not step[2]] == [False] * 4 + [True]


def test_atari_stacks_four_frames_padded_with_zeros():
    stacks = [step[0] for step in episode(Atari("pong"), 0, [0] * 30)]
    assert stacks[0].shape == (4, 84, 84)
    assert [[frame.any() for frame in stack].count(False) for stack in stacks[:5]] == [3, 2, 1, 0, 0]
    assert all((new[:3] == old[1:]).all() for old, new in zip(stacks[:-1], stacks[1:], strict=True))  # noqa: RUF007
    assert (stacks[-1][0] != stacks[-1][3]).any()


def test_atari_starts_with_1_to_30_noops():
    env, counts = Atari("breakout"), set()
    env.reset(0)
    for _ in range(150):
        env.reset(None)
        counts.add(env.noops)
    assert (min(counts), max(counts)) == (1, 30)


def test_atari_presses_no_fire_and_its_cap_truncates():
    steps = episode(Atari("breakout", max_episode_steps=150), 0, [0] * 999)
    assert len(steps) - 1 == 150
    assert all(step[2] for step in steps)  # The ball was never served, so no life was lost.


def test_atari_rewards_are_raw_and_actions_minimal():
    env = Atari("SpaceInvaders")
    assert env.space.actions == 6
    assert max(step[1] for step in episode(env, 0, [1] * 200)) >= 5


def test_all_57_games_have_a_rom_and_reference_scores():
    assert len(_reference_scores()) == 57
    assert set(_reference_scores()) <= set(games.atari_games())
