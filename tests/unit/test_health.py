"""Learners that explode or diverge are results."""

from functools import partial

import pytest
import torch
import toy_envs
from helpers import SMALL, fit, reproducible, small_pair

from tandemrl import Callback, DivergenceError, LearnerSpec, Passive, Trainer, trainer
from tandemrl.algorithms import DQN
from tandemrl.envs import GymEnv
from tandemrl.networks import MLP
from tandemrl.optim import Adam

WILD = SMALL.model_copy(update={"optimizer": Adam(lr=1e30)})


def test_a_diverged_passive_learner_is_noted_with_its_step_and_the_others_go_on():
    pair = fit(small_pair(learners={"wild": WILD, "tame": SMALL}))
    assert reproducible(pair.results, "wild")[1:] == [
        {"iteration": n, "step": 100 * n, "eval_episodes": 0, "diverged_step": 24} for n in (1, 2, 3)
    ]
    plain = fit(small_pair(learners={"tame": SMALL}))
    assert all(
        reproducible(pair.results, name) == reproducible(plain.results, name) for name in plain.learners
    )
    assert pair.learners["wild"].updates == len(range(20, 101, 4))  # It costs nothing after that iteration.


def test_a_diverged_active_learner_ends_the_run():
    with pytest.raises(DivergenceError, match=r"active learner diverged: its loss .* at step 24 "):
        fit(small_pair(active=WILD))


class Picky(DQN):
    def losses(self, batch, own, active, *, gamma):
        torch.distributions.Categorical(logits=own.q)
        return super().losses(batch, own, active, gamma=gamma)


@pytest.mark.parametrize("settings", [{"play_share": 0.5}, {"own_data": 0.5}, {"updates": 2}])
def test_results_do_not_depend_on_when_a_divergence_is_noticed(settings, monkeypatch):
    class Impatient(Callback):
        def on_progress(self, trainer, pair):
            trainer.settle()

    make = partial(small_pair, {"learner": WILD} | settings)
    late = fit(make())
    monkeypatch.setattr(trainer, "PROGRESS_SECONDS", 0)
    assert reproducible(fit(make(), callbacks=[Impatient()]).results) == reproducible(late.results)
    assert "diverged_step" in late.results[-1]


def test_one_seed_of_a_stack_may_diverge_and_code_that_refuses_its_numbers_does_not_end_the_run():
    pairs = [small_pair(seed=seed) for seed in range(2)]
    pairs[0].everyone[1].tensors["target"].fill_(torch.inf)
    Trainer(iterations=3, train_steps=100, eval_steps=50, device="cpu").fit_together(pairs)
    assert pairs[0].results[-1]["diverged_step"] == 20
    assert reproducible(pairs[1].results) == reproducible(fit(small_pair(seed=1)).results)
    picky = small_pair({"learner": SMALL.model_copy(update={"algorithm": Picky()})})
    picky.everyone[1].tensors["target"].fill_(torch.inf)
    assert fit(picky).results[-1]["diverged_step"] == 20


@pytest.mark.parametrize(
    ("reward", "clip", "value", "exploded"),
    [
        (3.0, None, 599, False),  # With a discount of 0.5, the rewards allow 6.
        (3.0, None, -601, True),
        (3.0, 1, 201, True),
        (0.0, None, 99, False),
        (0.0, None, 101, True),
    ],
)
def test_values_explode_at_a_hundred_times_what_the_rewards_allow(reward, clip, value, exploded):
    frozen = Passive(learner=LearnerSpec(network=MLP(depth=0), discount=0.5), frozen_layers=1)
    env = lambda: GymEnv(toy_envs.Treadmill(reward=reward))  # noqa: E731
    pair = fit(small_pair(env=env, learners={"passive": frozen}, reward_clip=clip), iterations=1)
    layer = pair.learners["passive"].online.layers[0]
    layer.weight.data.zero_(), layer.bias.data.fill_(value)
    fit(pair, iterations=2, diagnostics=False)
    layer.bias.data.zero_()
    steps = [row.get("exploded_step") for row in reproducible(fit(pair).results, "passive")]
    assert steps == ([None, None, 200, 200] if exploded else [None] * 4)


def test_an_optimizer_that_overflows_has_exploded():
    pair = fit(small_pair(), iterations=1)
    pair.learners["passive"].tensors["square"][0] = torch.inf
    assert [row.get("exploded_step") for row in fit(pair, iterations=2).results[-2:]] == [None, 200]
