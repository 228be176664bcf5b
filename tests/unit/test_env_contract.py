"""What a user's environment may do, what is refused, and how its randomness is kept apart."""

import random
from functools import partial

import gymnasium
import numpy as np
import pytest
import torch
import toy_envs
from gymnasium import wrappers
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, MultiDiscrete
from helpers import assert_null_control, fit, reproducible, small_pair
from minigrid.wrappers import ActionBonus, ImgObsWrapper
from toy_envs import Fixed, GlobalDraws

from tandemrl import ConfigError
from tandemrl.acting.actors.group import ActorGroup, ActorSpec
from tandemrl.acting.collector import Collector
from tandemrl.acting.evaluator import Evaluator
from tandemrl.envs import CartPole, EnvError, GymEnv, RegisteredEnv
from tandemrl.envs.contract import Contract, check
from tandemrl.envs.factory import Factory
from tandemrl.kernels.ring import AGE, CONTINUES, NEXT_ACTION, RETURNS
from tandemrl.replay import Replay


class First:
    """A policy that always takes the first action."""

    memory_size = 0

    def episodes(self, env, key, epsilon):
        return None

    def action(self, observation):
        return 0

    def actions(self, observations, memories):
        return [0] * len(observations)


class NoSeed(Fixed):
    def reset(self):
        return self.observation


class Silent(Fixed):
    def step(self, action):
        pass


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (partial(Fixed, reward=np.nan), "step 1 of an episode.*toy_envs.Fixed gave the reward nan"),
        (partial(Fixed, reward=-np.inf), "the reward -inf"),
        (partial(Fixed, reward=1e39), r"the reward 1e\+39"),
        (partial(Fixed, reward=np.ones(2)), "Return one number"),
        (partial(Fixed, reward=None), "the reward None"),
        (partial(Fixed, observation=[0, 1e39]), r"the value 1e\+39.*float32"),
        (partial(Fixed, observation="left"), "'left', which is no array"),
        (partial(Fixed, Box(0, 1, (3,))), r"the shape \(2,\).*declared as Box\(0.0, 1.0, \(3,\)"),
        (partial(Fixed, Box(0, 1, (2, 3)), np.zeros((3, 2))), r"the shape \(3, 2\)"),
        (partial(Fixed, Box(0, 255, (2,), np.uint8), [0.2, 0.9]), r"the value 0.2.*255, \(2,\), uint8"),
        (partial(Fixed, Box(0, 255, (2,), np.uint8), [0, 256]), "the value 256"),
        (partial(Fixed, Box(0, 9, (1,), np.uint8), np.array([10], np.uint8)), "the value 10"),
        (partial(Fixed, Discrete(3), -1), r"the value -1.*Discrete\(3\)"),
        (partial(Fixed, Discrete(3), 1.5), "the value 1.5"),
        (partial(Fixed, MultiDiscrete([2, 3]), [2, 0]), "the value 2"),
        (partial(Fixed, MultiBinary(2), [0, 2]), "the value 2"),
        (partial(Fixed, Dict(a=Discrete(2)), {"b": 0}), r"no observation\['a'\]"),
        (toy_envs.Masked, r"the action 1: AssertionError: masked action \(.*toy_envs.py, line.*masks"),
        (NoSeed, "must take the keywords seed and options"),
        (Silent, "returned None from step"),
        (object, "not a gymnasium.Env"),
        (gymnasium.Env, "no observation_space"),
    ],
)
def test_a_broken_contract_is_refused_before_training(make, message):
    with pytest.raises(ConfigError, match=message) as raised:
        check(Factory(make))
    assert "\n" not in str(raised.value)


def test_old_gym_and_array_rewards_are_understood():
    env = GymEnv(toy_envs.OldGym)
    assert env.reset(0).tolist() == [0, 0]
    assert [env.step(action)[1:] for action in (0, 1)] == [(2.0, False, True), (2.0, True, True)]


@pytest.mark.parametrize("what", ["reward", "observation"])
@pytest.mark.parametrize("value", ["nan", "-inf", "1e+39"])
def test_a_later_value_that_is_not_finite_is_blamed_on_the_environment(what, value):
    pair = small_pair(env=partial(toy_envs.Spoils, what, value))
    with pytest.raises(EnvError) as raised:
        fit(pair, eval_steps=0)
    message = str(raised.value)
    assert message.startswith("After 39 steps of training: At step 40 of an episode")
    assert "toy_envs.Spoils" in message and what in message and value in message


class Counting(gymnasium.RewardWrapper):
    steps = 0

    def reward(self, reward):
        self.steps += 1
        return reward / self.steps


@pytest.mark.parametrize("wrapper", [wrappers.NormalizeObservation, wrappers.NormalizeReward, Counting])
def test_a_wrapper_whose_state_outlasts_a_reset_is_refused_by_name(wrapper):
    outer = wrappers.RecordEpisodeStatistics
    for make in (
        partial(GymEnv, "CartPole-v1", wrappers=[wrapper, outer]),
        lambda: outer(wrapper(gymnasium.make("CartPole-v1"))),
    ):
        with pytest.raises(ConfigError, match=f"The wrapper {wrapper.__name__} keeps"):
            check(Factory(make))


def test_minigrids_count_bonus_is_refused_by_name():
    with pytest.raises(ConfigError, match="The wrapper ActionBonus keeps"):
        check(partial(GymEnv, "MiniGrid-Empty-5x5-v0", wrappers=[ActionBonus, ImgObsWrapper]))


def test_wrappers_apply_in_order_and_may_read_the_time_limit():
    doubled = partial(wrappers.TransformReward, func=lambda reward: 2 * reward)
    clipped = partial(wrappers.ClipReward, max_reward=1.5)
    make = partial(GymEnv, "CartPole-v1", wrappers=[doubled, clipped, wrappers.TimeAwareObservation])
    env = make()
    env.reset(0)
    assert (env.step(0)[1], env.space.shape, env.space.episode_cap) == (1.5, (5,), 500)
    assert check(make) == Contract(seed_determines=True, notes=())


def test_a_wrapper_that_fails_is_named():
    with pytest.raises(ConfigError, match=r"FrameStackObservation of env\.wrappers.*stack_size"):
        GymEnv("CartPole-v1", wrappers=[wrappers.FrameStackObservation])


def test_a_cap_that_a_time_limit_would_undercut_is_refused():
    assert (
        GymEnv(toy_envs.make_cartpole, kwargs={"limit": -1}, max_episode_steps=900).space.episode_cap == 900
    )
    with pytest.raises(ConfigError, match="max_episode_steps=900 has no effect"):
        GymEnv(toy_envs.make_cartpole, max_episode_steps=900)


def test_an_environment_that_no_seed_determines_says_so_and_blames_no_wrapper():
    contract = check(partial(GymEnv, toy_envs.Unseeded, wrappers=[wrappers.FlattenObservation]))
    assert not contract.seed_determines
    assert ["resumes with a new episode" in note for note in contract.notes] == [True]
    differing = check(Factory(lambda: Fixed(reward=random.SystemRandom().random())))
    assert "each copy different" in differing.notes[1]


def test_only_the_papers_suites_go_untried():
    assert CartPole().space.from_paper and not RegisteredEnv("CartPole-v1").space.from_paper
    assert CartPole(sticky_actions=0.5).arguments == {
        "max_episode_steps": None,
        "sticky_actions": 0.5,
        "terminal_cap": False,
    }


@pytest.mark.parametrize(("length", "terminal_cap", "cut"), [(0, False, 3), (0, True, 3), (10, False, 0)])
def test_an_evaluation_counts_cut_episodes_and_shows_its_progress(length, terminal_cap, cut):
    make = partial(GymEnv, partial(Fixed, length=length), max_episode_steps=10, terminal_cap=terminal_cap)
    evaluator, shown = Evaluator(make, seed=0, epsilon=0), []
    played = evaluator.run(
        First(), iteration=0, steps=25, interrupted=lambda: shown.append(evaluator.progress)
    )
    assert (played.returns, played.cut) == ([10, 10, 10], cut)
    assert (shown[0], shown[-1], evaluator.progress) == ((0, 25), (27, 25), None)


@pytest.mark.parametrize(("generator", "first"), [("numpy", 1), ("random", 1), ("torch", 1), ("random", 30)])
def test_global_generators_are_seeded_so_that_one_seed_gives_one_run(generator, first):
    def trained(seed, eval_steps):
        np.random.seed(), random.seed(), torch.seed()
        pair = small_pair({"twin": True}, env=partial(GlobalDraws, generator, first), seed=seed)
        return fit(pair, iterations=2, train_steps=50, eval_steps=eval_steps)

    pair = trained(0, 20)
    assert_null_control(pair)
    assert reproducible(pair.results) == reproducible(trained(0, 20).results)
    assert torch.equal(pair.active.tensors["online"], trained(0, 0).active.tensors["online"])
    assert pair.results[0]["eval_return"] != trained(1, 20).results[0]["eval_return"]


def test_episodes_side_by_side_draw_as_they_would_alone():
    def returns(steps, cap):
        make = partial(GymEnv, GlobalDraws, max_episode_steps=cap)
        return Evaluator(make, seed=0, epsilon=0).run(First(), iteration=0, steps=steps).returns

    together = returns(40, cap=4)
    assert len(set(together)) == 10
    assert returns(1, cap=4) == together[:1] and returns(8, cap=99) == together[:2]


def test_every_copy_is_constructed_alike_and_the_callers_generator_is_left_as_it_was():
    np.random.seed(1)
    goals = {Factory(GlobalDraws)().unwrapped.goal, GymEnv(GlobalDraws).unwrapped.goal}
    assert len(goals) == 1
    assert np.random.rand() == np.random.RandomState(1).rand()


class Saved:
    """A collector that is saved as a run saves it: a chunk that has been written is never written again."""

    def __init__(self, make, capacity=100):
        self.make, self.capacity, self.chunks = make, capacity, []
        self.collector = Collector(GymEnv(make), self.new_replay(), seed=0, role="active")

    def new_replay(self):
        space = GymEnv(self.make).space
        return Replay(space, self.capacity, device=torch.device("cpu"), discounts=[1.0])

    def play_and_resume(self, steps):
        start = self.collector.replay.count
        for _ in range(steps):
            self.collector.step(First(), 0.5)
        if steps:
            self.chunks.append(self.collector.replay.export(start, start + steps))
        state = self.collector.state_dict()
        self.collector = Collector(GymEnv(self.make), self.new_replay(), seed=0, role="active")
        for chunk in self.chunks:
            self.collector.replay.extend(chunk)
        self.collector.load_state_dict(state)

    def transitions(self):
        replay = self.collector.replay
        return replay.gather(np.arange(replay.count - len(replay), replay.count))


def test_an_environment_on_global_generators_resumes_exactly():
    whole, parts = Saved(GlobalDraws), Saved(GlobalDraws)
    whole.play_and_resume(15)
    for steps in (2, 5, 8):
        parts.play_and_resume(steps)
    assert torch.equal(parts.transitions().frames, whole.transitions().frames)


@pytest.mark.parametrize("capacity", [100, 14])
def test_a_lost_episode_leaves_only_honest_transitions_however_often_it_resumes(capacity):
    saved = Saved(toy_envs.Unseeded, capacity)
    for steps in (3, 0, 9, 7, 2):
        saved.play_and_resume(steps)
    saved.collector.move_to(saved.new_replay())
    frames, table = saved.transitions()
    assert torch.equal(frames[:, 1] - frames[:, 0], torch.tensor([0.0, 1.0]).expand(len(table), 2))
    whole, lost = [7, 6, 5, 4, 3, 2, 1], np.nan
    expected = {
        AGE: [0, 1, 2, *range(7), 0, 1, *range(7), 0, 1],
        RETURNS: [lost, lost, lost, *whole, lost, lost, *whole, lost, lost],
        CONTINUES: [*[1] * 9, 0, *[1] * 8, 0, 1, 1],
    }
    for column, values in expected.items():
        np.testing.assert_array_equal(table[:, column], values[-capacity:])
    assert table[[-10, -1], NEXT_ACTION].tolist() == [-1, -1]


def test_an_episode_that_only_ends_up_alike_is_not_continued():
    class Forgets(toy_envs.Unseeded):
        def step(self, action):
            observation, *rest = super().step(action)
            return observation * [0, 1], *rest

    saved = Saved(Forgets)
    saved.play_and_resume(3)
    assert saved.collector.observation[1] == 0


@pytest.mark.parametrize(("make", "age"), [(toy_envs.Unseeded, 0), (partial(Fixed, length=7), 3)])
def test_an_actor_forgets_an_episode_that_was_lost_and_no_other(make, age):
    spec = ActorSpec(partial(GymEnv, make), seed=0, actors=2, spread=0, period=1)
    before, after = (ActorGroup(spec, range(2), start=0, parallel=False) for _ in range(2))
    memory = np.ones((2, 3), np.float32)
    for _ in range(3):
        before.step([First()], [memory], 0)
    after.load_state_dict(before.state_dict())
    row = after.step([First()], [memory], 0)
    assert row.table[:, AGE].tolist() == [age, age]
    assert row.memories[0].tolist() == [[bool(age)] * 3] * 2
