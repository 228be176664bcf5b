"""What a caller from Python may pass, and the mistakes that must not go unnoticed."""

import dataclasses

import gymnasium
import numpy as np
import pytest
import torch
from helpers import fit, reproducible, small_pair

from tandemrl import (
    ActivePassivePair,
    ConfigError,
    Epsilon,
    LearnerSpec,
    Passive,
    ReplaySettings,
    Schedule,
    Trainer,
)
from tandemrl.envs import Atari, ClassicControl, GymEnv, MinAtar
from tandemrl.networks import MLP, R2D2
from tandemrl.optim import Optimizer, RMSProp


def test_a_passive_learner_has_the_active_ones_recipe_unless_given_another():
    active = LearnerSpec(network=MLP(width=16), optimizer=RMSProp(), discount=0.9)
    assert small_pair(active=active, learners={"x": Passive(updates=2)}).passive["x"].learner.spec == active


def test_a_gymnasium_environment_is_taken_as_it_is_with_its_own_cap():
    pair = fit(small_pair(env=lambda: gymnasium.make("MountainCar-v0", max_episode_steps=300)), iterations=1)
    assert {row["eval_return"] for row in pair.results} == {-300}


def test_an_environment_may_give_its_scaling_in_double_precision():
    def env():
        made = ClassicControl("cartpole")
        made.space = dataclasses.replace(made.space, scale=tuple(np.array(made.space.scale)))
        return made

    recipe = LearnerSpec(network=MLP(width=128))
    ours, usual = (fit(small_pair(env=each, active=recipe), iterations=1) for each in (env, None))
    assert reproducible(ours.results) == reproducible(usual.results)


def test_one_environment_for_training_and_evaluation_is_refused():
    theirs, ours = gymnasium.make("CartPole-v1"), ClassicControl("cartpole")
    for env in (theirs, lambda: theirs, lambda: GymEnv(theirs), lambda: ours):
        with pytest.raises(ConfigError, match="a new one each time"):
            fit(ActivePassivePair(env))


@pytest.mark.parametrize("options", [{"sticky_actions": 25}, {"max_episode_steps": -5}])
@pytest.mark.parametrize(
    ("kind", "name"), [(ClassicControl, "cartpole"), (MinAtar, "breakout"), (Atari, "pong")]
)
def test_environments_check_their_numbers(kind, name, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        kind(name, **options)


def test_continuing_with_another_length_of_iteration_is_refused():
    pair = fit(small_pair(), iterations=4, train_steps=50)
    with pytest.raises(ConfigError, match=r"trainer\.train_steps=200, .* had 50 steps"):
        fit(pair, train_steps=200)


def test_an_optimizer_that_cannot_step_is_refused():
    with pytest.raises(ValueError, match="optimizer"):
        LearnerSpec(optimizer=Optimizer())


@pytest.mark.parametrize(
    "options",
    [
        {"learners": {"own": Passive(own_data=0.5), "long": Passive(replay_capacity=250)}},
        {"schedule": Schedule(fork_iteration=1, rewinds=True)},
        {"schedule": Schedule(fork_iteration=3)},
        {
            "active": LearnerSpec(network=R2D2(width=8, memory=4)),
            "replay": ReplaySettings(
                capacity=99, warmup=20, batch_size=4, sequence_length=4, priority_exponent=1
            ),
        },
    ],
)
def test_a_state_dict_is_a_copy_that_continues_exactly_in_a_new_pair_or_in_the_same(options):
    pair, fitter = small_pair(**options), Trainer(iterations=4, train_steps=100, eval_steps=50, device="cpu")
    untrained = pair.state_dict()
    fitter.fit_together([pair], until_step=230)
    state = pair.state_dict()
    expected = reproducible(fitter.fit(pair))
    torch.save(state, "pair.pt")
    for other, saved in ((small_pair(**options), torch.load("pair.pt")), (pair, state), (pair, untrained)):
        other.load_state_dict(saved)
        assert other.step == (0 if saved is untrained else 230)
        assert reproducible(fitter.fit(other)) == expected


def test_the_state_of_other_learners_is_refused():
    with pytest.raises(ConfigError, match=r"\['passive'\], but the pair has \[\]"):
        small_pair(learners={}).load_state_dict(small_pair().state_dict())


def test_only_the_papers_suites_clip_rewards_and_start_nearly_greedy():
    ours, theirs = (
        ActivePassivePair(lambda: ClassicControl("cartpole")),
        ActivePassivePair(lambda: gymnasium.make("CartPole-v1")),
    )
    assert (ours.reward_clip, ours.epsilon_at(0), ours.epsilon_at(10**6)) == (1, 0.01, 0.01)
    assert (theirs.reward_clip, theirs.epsilon_at(0), theirs.epsilon_at(10**6)) == (None, 1, 0.1)
    assert Trainer(device="cpu").describe(theirs) == [
        "Device: cpu.",
        "Input: a vector of 4, unscaled.",
        "Network: mlp with 2 x 512 hidden dense units, 266,242 weights.",
        "Rewards are not clipped. Episodes are cut after 500 steps (env.max_episode_steps).",
    ]


def test_results_hold_epsilon_and_count_the_episodes_that_the_cap_cut():
    options = {
        "epsilon": Epsilon(start=1, end=0.2, decay_steps=160),
        "env": lambda: ClassicControl("mountaincar", max_episode_steps=20),
    }
    pair = fit(small_pair(schedule=Schedule(fork_iteration=2, epsilon=0.5), **options))
    rows = reproducible(pair.results, "active")
    assert [row["epsilon"] for row in rows] == pytest.approx([1, 0.6, 0.2, 0.5])
    assert [(row["eval_cut_episodes"], row["eval_episodes"]) for row in rows] == [(3, 3)] * 4
