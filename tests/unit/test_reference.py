"""Losses, optimizers and schedules against values computed with the authors' code."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import REFERENCE
from hypothesis import given
from hypothesis import strategies as st

from tandemrl import Epsilon, losses
from tandemrl.algorithms import DQN, QRDQN, Distillation, MonteCarlo, Sarsa
from tandemrl.envs import Space
from tandemrl.kernels.ring import RETURNS
from tandemrl.losses.selection import select_by_mask
from tandemrl.optim import Adam, RMSProp
from tandemrl.replay import Batch, Replay


def inputs(name):
    return {key: torch.tensor(value) for key, value in REFERENCE[name]["inputs"].items()}


def check(name, key, value):
    case = REFERENCE[name]
    np.testing.assert_allclose(np.asarray(value), case["expected"][key], **case["tolerance"])


class batch_of(Batch):
    def __init__(self, x):
        self.x, self.action, self.reward, self.rescales = x, x.get("action"), x.get("reward"), False

    def discount(self, gamma):
        return self.x["discount"]

    def next_action(self):
        return self.x["next_action"], None

    def monte_carlo_return(self, gamma):
        return self.x["mc_return"], None


def outputs(x, prefix):
    names = {"q": "q", "next_q": "q_next", "next_target_q": "q_target_next"}
    return SimpleNamespace(**{ours: x.get(prefix + theirs) for ours, theirs in names.items()})


@pytest.mark.parametrize(
    ("name", "algorithm"),
    [
        ("double_q", DQN(loss="huber")),
        ("double_q_v", DQN(loss="huber", targets="active_values")),
        ("double_q_p", DQN(loss="huber", targets="active_policy")),
        ("double_q_pv", DQN(loss="huber", targets="active_both")),
        ("double_q_mse", DQN(loss="mse")),
        ("q_learning_mse", DQN(loss="mse", double=False)),
        ("sarsa", Sarsa(loss="huber")),
        ("mc_regression", MonteCarlo()),
        ("distillation", Distillation()),
    ],
)
def test_loss_and_gradient(name, algorithm):
    x = inputs(name)
    own = outputs(x, "passive_" if "passive_q" in x else "")
    own.q.requires_grad_()
    loss = algorithm.losses(batch_of(x), own, outputs(x, "active_"), gamma=0.99)[0].mean()
    loss.backward()
    check(name, "loss" if "loss" in REFERENCE[name]["expected"] else "loss_huber", loss.item())
    check(name, "grad", own.q.grad)


def test_qr_dqn_loss_and_gradient():
    x = inputs("qr_dqn")
    online, following = x["dist"].requires_grad_().mT, x["dist_target_next"].mT
    own = SimpleNamespace(online=online, next_target=following, next_target_q=following.mean(-1))
    loss = QRDQN(quantiles=5).losses(batch_of(x), own, None, gamma=0.99)[0].mean()
    loss.backward()
    check("qr_dqn", "loss", loss.item())
    check("qr_dqn", "grad", x["dist"].grad)


@given(
    st.integers(0, 999), st.integers(2, 201), st.sampled_from([0, 0.01, 1, 30]), st.sampled_from([0.1, 1, 3])
)
def test_fused_quantile_loss_equals_the_plain_one(seed, count, spread, kappa):
    quantiles, target = 100 + spread * torch.randn(2, 3, count, generator=torch.Generator().manual_seed(seed))
    quantiles.requires_grad_()
    pair = [
        f(quantiles, target=target, kappa=kappa) for f in (losses.fused_quantile_loss, losses.quantile_loss)
    ]
    torch.testing.assert_close(*pair, rtol=1e-4, atol=1e-6)
    gradients = [torch.autograd.grad(loss.sum(), quantiles)[0] for loss in pair]
    torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-6)


def test_selection_by_mask_equals_gather():
    values, action = torch.arange(24.0).view(2, 3, 4), torch.tensor([2, 0])
    assert select_by_mask(values[..., 0], action[:, None], -1).tolist() == [8, 12]
    rows = select_by_mask(values, action[:, None, None].expand(2, 1, 4), -2)
    assert rows.tolist() == [[8, 9, 10, 11], [12, 13, 14, 15]]


@pytest.mark.parametrize(("name", "kind"), [("rmsprop_centered", RMSProp), ("adam", Adam)])
def test_optimizer_steps(name, kind):
    settings = dict(REFERENCE[name]["inputs"])
    weights, gradients = torch.tensor(settings.pop("params")), torch.tensor(settings.pop("grads"))
    optimizer = kind(**settings)
    state, history = optimizer.initial_state(weights), []
    for gradient in gradients:
        optimizer.step([weights], [gradient], {name: [tensor] for name, tensor in state.items()})
        history.append(weights.clone())
    check(name, "params_after_step", torch.stack(history))


def test_monte_carlo_returns_stop_at_lost_lives_and_caps():
    x = REFERENCE["mc_returns"]["inputs"]
    replay = Replay(Space((1,), "float32", 2), 20, device=torch.device("cpu"), discounts=[0.99])
    for reward, discount, ended in zip(x["reward"], x["discount"], x["episode_end"], strict=True):
        replay.add(0, np.zeros(1), reward, discount > 0, bool(ended))
    check("mc_returns", "mc_return", replay.gather(np.arange(replay.count)).table[:, RETURNS])


def test_epsilon_schedule():
    epsilon = Epsilon(start=1, end=0.01, decay_steps=1_000_000)
    frames = REFERENCE["epsilon_schedule"]["inputs"]["t"]
    check("epsilon_schedule", "epsilon", [epsilon.at(t // 4, warmup=50_000) for t in frames])
