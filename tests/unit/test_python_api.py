"""What a caller from Python may pass, and the mistakes that must not go unnoticed."""

import dataclasses

import gymnasium
import numpy as np
import pytest
from helpers import fit, reproducible, small_pair

from tandemrl import ActivePassivePair, ConfigError, LearnerSpec, Passive
from tandemrl.envs import Atari, ClassicControl, GymEnv, MinAtar
from tandemrl.networks import MLP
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
