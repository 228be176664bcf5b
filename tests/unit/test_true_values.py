"""Learning on environments whose values are worked out by hand."""

import pytest
import torch
import toy_envs
from helpers import fit, small_pair

from tandemrl import Epsilon, LearnerSpec, ReplaySettings
from tandemrl.algorithms import DQN, QRDQN, Distillation, MonteCarlo, Sarsa
from tandemrl.envs import GymEnv
from tandemrl.networks import MLP
from tandemrl.optim import Adam


def table(algorithm, discount, lr=0.01):
    return LearnerSpec(
        network=MLP(depth=0), optimizer=Adam(lr=lr), algorithm=algorithm, discount=discount, target_period=20
    )


def random_play(env, active, steps, **options):
    replay = ReplaySettings(capacity=steps, warmup=20, batch_size=256)
    pair = small_pair(env=env, active=active, epsilon=Epsilon(start=1, end=1), replay=replay, **options)
    return fit(pair, iterations=2, train_steps=steps // 2, eval_steps=4)


def values(learner, observations):
    with torch.no_grad():
        return learner.spec.algorithm.action_values(learner.online(observations))


@pytest.mark.parametrize(
    ("options", "clip", "value"),
    [
        ({}, 1, 2),  # Truncation bootstraps: 1 / (1 - 0.5).
        ({"terminates": True}, 1, 1.6),  # A quarter of the steps terminate: 1 / (1 - 0.5 * 0.75).
        ({"reward": 1.5}, 1, 2),
        ({"reward": 1.5}, None, 3),
    ],
)
def test_discounting_termination_truncation_and_clipping(options, clip, value):
    pair = random_play(
        lambda: GymEnv(toy_envs.Treadmill(**options)), table(DQN(), 0.5), 4000, reward_clip=clip
    )
    for learner in pair.learners.values():
        assert values(learner, torch.ones(1, 1))[0].tolist() == pytest.approx([value] * 2, abs=0.05)
    assert pair.results[-1]["eval_return"] == 4 * options.get("reward", 1)  # Never clipped.


def test_sarsa_and_monte_carlo_find_the_behaviours_values_and_the_others_the_optimal_ones():
    rules = {
        "sarsa": Sarsa(),
        "monte_carlo": MonteCarlo(),
        "dqn": DQN(double=False),
        "quantiles": QRDQN(quantiles=5),
        "distilled": Distillation(),
    }
    learners = {name: table(rule, 0.9, lr=0.003) for name, rule in rules.items()}
    pair = random_play(lambda: GymEnv(toy_envs.Chain()), table(DQN(), 0.9, lr=0.003), 8000, learners=learners)
    # Moving on is worth 0.9^2, 0.9 and 1. A random policy goes on half of the time: 0.45^2, 0.45 and 1.
    for name, learner in pair.learners.items():
        quit_, move_on = values(learner, torch.eye(4)[:3]).T.tolist()
        expected = [0.2025, 0.45, 1] if name in ("sarsa", "monte_carlo") else [0.81, 0.9, 1]
        assert move_on == pytest.approx(expected, abs=0.04), name
        assert quit_ == pytest.approx([0] * 3, abs=0.04), name


def test_monte_carlo_learns_nothing_until_an_episode_ends():
    class Endless(toy_envs.Lottery):
        def step(self, action):
            return 0, 1.0, False, False, {}

    pair = small_pair({"learner": table(MonteCarlo(), 0.9)}, env=lambda: GymEnv(Endless()))
    before = pair.passive["passive"].learner.snapshot()
    fit(pair, eval_steps=0)
    assert torch.equal(pair.learners["passive"].tensors["online"], before["online"])
    assert not {"loss", "mc_error"} & pair.results[-1].keys()
