"""The compiled classic control tasks and their random numbers, against Gymnasium and published values."""

import gymnasium
import numpy as np
import pytest

from tandemrl.envs import ClassicControl
from tandemrl.kernels import random

IDS = {"cartpole": "CartPole-v1", "acrobot": "Acrobot-v1", "mountaincar": "MountainCar-v0"}


def pumping(task, observation):
    """An action that adds energy, so that episodes reach the goal, the walls and the speed limits."""
    if task == "cartpole":
        return int(observation[2] + observation[3] > 0)
    return 2 * int(observation[-1] > 0)


@pytest.mark.parametrize("task", IDS)
def test_each_step_is_gymnasiums(task):
    ours, theirs = ClassicControl(task, max_episode_steps=10**6), gymnasium.make(IDS[task]).unwrapped
    generator, ends, size = np.random.default_rng(0), 0, len(ours.unwrapped.state)
    observation = ours.reset(0)
    for _ in range(3000):
        if not ours._steps:
            theirs.reset(seed=0)
        action = (
            pumping(task, observation) if generator.random() < 0.6 else generator.integers(ours.space.actions)
        )
        theirs.state = ours.equations.state[:size].copy()
        expected, reward, terminated, _, _ = theirs.step(action)
        observation, *outcome = ours.step(action)
        np.testing.assert_allclose(ours.equations.state[:size], theirs.state, rtol=1e-9, atol=1e-12)
        np.testing.assert_allclose(observation, expected, rtol=1e-6, atol=1e-7)
        assert outcome == [reward, not terminated, terminated]
        if terminated:
            ends += 1
            observation = ours.reset(ends)
    assert ends > 3


@pytest.mark.parametrize("task", IDS)
def test_episodes_start_as_gymnasiums_do(task):
    ours, theirs = ClassicControl(task), gymnasium.make(IDS[task])
    starts = [ours.reset(seed) for seed in range(2000)], [theirs.reset(seed=s)[0] for s in range(2000)]
    found, expected = (np.quantile(each, [0, 0.25, 0.5, 0.75, 1], axis=0) for each in starts)
    assert (np.abs(found - expected) <= 0.06 * (expected[-1] - expected[0])).all()


def test_changed_physics_and_an_overridden_step_take_effect():
    class Generous(ClassicControl):
        def _play(self, action):
            observation, _, *flags = super()._play(action)
            return observation, 7.0, *flags

    idle, generous = ClassicControl("cartpole"), Generous("cartpole")
    idle.unwrapped.force_mag = 0
    speed = idle.reset(0)[1]
    assert abs(idle.step(1)[0][1] - speed) < 0.01  # A push adds 0.19.
    generous.reset(0)
    assert generous.step(0)[1] == 7


@pytest.mark.parametrize("task", IDS)
def test_pictures_show_the_compiled_state_and_change_nothing(task):
    env = ClassicControl(task)
    first = env.picture(env.reset(0))
    for _ in range(8):
        observation = env.step(0)[0]
    assert (env.picture(observation) != first).any() and env.equations


def test_the_generator_is_splitmix64():
    """Its first outputs from the seed 1234567, less their last bit."""
    published = [6457827717110365317, 3203168211198807973, 9817491932198370423]
    assert [random.bits(1234567, position) for position in range(3)] == [each >> 1 for each in published]


def test_exploration_has_its_probability_and_is_uniform():
    actions = np.array([random.random_action(5, step, 0.3, 3) for step in range(20_000)])
    assert np.bincount(actions + 1) / len(actions) == pytest.approx([0.7, 0.1, 0.1, 0.1], abs=0.01)
