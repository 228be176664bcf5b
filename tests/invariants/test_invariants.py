"""Same data, no influence, null control, reproducibility and unbiased evaluation."""

import random
import statistics
from functools import partial

import numpy as np
import pytest
import torch
import toy_envs
from helpers import SMALL, assert_null_control, fit, reproducible, same_tensors, small_pair

from tandemrl import ActivePassivePair, LearnerSpec, Passive, ReplaySettings
from tandemrl.acting import evaluator
from tandemrl.algorithms import DQN, QRDQN, Distillation, MonteCarlo, Sarsa
from tandemrl.envs import Atari, ClassicControl, GymEnv, MinAtar
from tandemrl.networks import MLP, MinAtar3D, Nature
from tandemrl.optim import RMSProp


def learner(algorithm):
    return SMALL.model_copy(update={"algorithm": algorithm})


def test_both_learners_get_the_same_batches_in_the_same_order():
    seen = []

    class Spy(DQN):
        def losses(self, batch, own, active, *, gamma):
            seen.append((batch.observation.tolist(), batch.action.tolist()))
            return super().losses(batch, own, active, gamma=gamma)

    fit(small_pair(active=learner(Spy())))
    assert len(seen) == 2 * 71  # Steps 20, 24, ..., 300.
    assert seen[::2] == seen[1::2]
    assert seen[0] != seen[2]


def test_no_learner_influences_another():
    riders = {
        "dqn": Passive(learner=SMALL),
        "sarsa": Passive(learner=learner(Sarsa()), updates=3),
        "monte_carlo": Passive(learner=learner(MonteCarlo()).model_copy(update={"discount": 0.5})),
        "quantiles": Passive(learner=learner(QRDQN(quantiles=5)), replay_capacity=50),
        "distilled": Passive(learner=learner(Distillation()), replay_capacity=999, tied_layers=1),
        "player": Passive(learner=LearnerSpec(network=MLP(width=7), optimizer=RMSProp()), own_data=0.3),
    }
    together, alone = fit(small_pair(learners=riders)), fit(small_pair(learners={}))
    assert reproducible(together.results, "active") == reproducible(alone.results, "active")
    assert same_tensors(together.active.tensors, alone.active.tensors)
    for name, rider in riders.items():
        single = fit(small_pair(learners={"passive": rider}))
        assert reproducible(together.results, name) == reproducible(single.results, "passive")


@pytest.mark.parametrize("change", [{"eval_steps": 0}, {"eval_steps": 700}, {"diagnostics": False}])
def test_measuring_does_not_change_training(change):
    plain, changed = fit(small_pair({"own_data": 0.2})), fit(small_pair({"own_data": 0.2}), **change)
    for name in ("active", "passive"):
        assert same_tensors(plain.learners[name].tensors, changed.learners[name].tensors)


@pytest.mark.parametrize(
    ("env", "network", "steps"),
    [
        (partial(MinAtar, "breakout"), MinAtar3D(), 100),
        (partial(Atari, "breakout", max_episode_steps=40, sticky_actions=0.25), Nature(), 12),
    ],
)
def test_a_twin_stays_identical_on_images(env, network, steps):
    active = LearnerSpec(network=network, optimizer=RMSProp(), target_period=16)
    assert_null_control(fit(small_pair({"twin": True}, env=env, active=active), train_steps=steps))


def test_at_the_papers_width_a_twin_stays_identical_and_the_agent_learns():
    pair = ActivePassivePair(partial(ClassicControl, "cartpole"), passive={"passive": Passive(twin=True)})
    fit(pair, iterations=20, train_steps=1000, eval_steps=1000)
    assert_null_control(pair)
    returns = [row["eval_return"] for row in pair.active.record.rows]
    assert statistics.fmean(returns[-10:]) > 120  # Random play scores 22.


def test_results_depend_on_the_seed_and_on_no_global_generator():
    def run(seed, noise):
        torch.manual_seed(noise), np.random.seed(noise), random.seed(noise)
        return reproducible(fit(small_pair(seed=seed)).results)

    assert run(0, noise=1) == run(0, noise=2) != run(1, noise=1)


def test_the_agents_start_from_independent_weights():
    pair = small_pair()
    assert not torch.equal(pair.active.tensors["online"], pair.passive["passive"].learner.tensors["online"])


def test_fitting_in_two_parts_equals_fitting_in_one():
    replay = ReplaySettings(capacity=250, warmup=20, batch_size=16)
    whole = fit(small_pair({"own_data": 0.5}, replay=replay))
    parts = fit(fit(small_pair({"own_data": 0.5}, replay=replay), iterations=1))
    assert reproducible(parts.results) == reproducible(whole.results)


def test_side_by_side_evaluation_equals_one_episode_after_another(monkeypatch):
    def make():
        return GymEnv(toy_envs.Lottery())

    policy = small_pair(env=make).active.policy

    def evaluations():
        judge = evaluator.Evaluator(make, seed=0, epsilon=0)
        return [judge.run(policy, steps=120, iteration=iteration) for iteration in range(150)]

    side_by_side = evaluations()
    monkeypatch.setattr(evaluator, "MAX_SIDE_BY_SIDE", 1)
    assert side_by_side == evaluations()
    for returns, steps, *_ in side_by_side:
        assert set(returns) <= {1, 50}  # Whole episodes.
        assert sum(returns[:-1]) < 120 <= sum(returns) == steps
    everything = [score for each in side_by_side for score in each.returns]
    assert everything.count(1) / len(everything) == pytest.approx(0.5, abs=0.05)
