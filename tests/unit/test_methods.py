"""The method interface, and the methods that prove it, against values worked out by hand."""

import math
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import SMALL, assert_null_control, fit, small_pair
from unit.test_reference import batch_of

from tandemrl import ConfigError, LearnerSpec, Passive, ReplaySettings, Schedule
from tandemrl.algorithms import BCQ, C51, DQN, DR3, IQL, Algorithm, HLGauss
from tandemrl.callbacks import ActionGap
from tandemrl.envs import Space
from tandemrl.losses import pick_distribution
from tandemrl.networks import MLP, R2D2, TorchNetwork
from tandemrl.optim import Adam, RMSProp, TorchOptimizer
from tandemrl.tandem.learner import Learner

LN3 = math.log(3)


def transition(reward, discount):
    values = {"action": 0, "reward": float(reward), "discount": float(discount)}
    return batch_of({name: torch.tensor([value]) for name, value in values.items()})


def with_rule(algorithm, **changes):
    return SMALL.model_copy(update={"algorithm": algorithm} | changes)


def target_distribution(rule, batch, **outputs):
    """At uniform logits, the gradient of a cross-entropy is the uniform distribution less the target."""
    logits = torch.zeros(1, 2, rule.atoms, requires_grad=True)
    (loss,), _ = rule.losses(batch, SimpleNamespace(online=logits, **outputs), None, gamma=0.5)
    loss.backward()
    assert loss.item() == pytest.approx(math.log(rule.atoms)) and not logits.grad[0, 1].any()
    return (1 / rule.atoms - logits.grad[0, 0]).tolist()


@pytest.mark.parametrize(
    ("reward", "discount", "expected"),
    [
        # The atoms 0, 2 and 4 move to 0.5, 1.5 and 2.5, with the probabilities 1/2, 1/4 and 1/4.
        (0.5, 0.5, [0.5 * 0.75 + 0.25 * 0.25, 0.5 * 0.25 + 0.25 * 0.75 + 0.25 * 0.75, 0.25 * 0.25]),
        (2, 0, [0, 1, 0]),  # Exactly on an atom.
        (3, 1, [0, 0.25, 0.75]),  # 3, then 5 and 7, which are cut to 4.
    ],
)
def test_c51_projects_the_best_next_actions_distribution(reward, discount, expected):
    rule, following = (
        C51(atoms=3, v_min=0, v_max=4),
        torch.tensor([[[0.8, 0.1, 0.1], [0.5, 0.25, 0.25]]]).log(),
    )
    assert rule.action_values(following).tolist() == [pytest.approx([0.6, 1.5])]
    outputs = {"next_target": following, "next_target_q": rule.action_values(following)}
    assert target_distribution(rule, transition(reward, discount), **outputs) == pytest.approx(
        expected, abs=1e-6
    )


def test_hl_gauss_spreads_the_target_over_the_bins_by_a_truncated_gaussian():
    rule = HLGauss(atoms=3, v_min=0, v_max=6, smoothing=0.5)
    assert rule.action_values(torch.tensor([[[0.5, 0.25, 0.25]]]).log()).item() == pytest.approx(
        0.5 + 0.75 + 1.25
    )
    # The target is 1 + 0.5 * 2, and sigma is 1, so the edges lie at -2, 0, 2 and 4 sigmas.
    masses = np.array([0.47725, 0.47725, 0.02272])
    found = target_distribution(rule, transition(1, 0.5), next_target_q=torch.tensor([[-7.0, 2]]))
    assert found == pytest.approx(masses / masses.sum(), abs=1e-4)


def test_iql_takes_an_expectile_bootstraps_from_it_and_imitates_by_advantage():
    def loss(value, beta=0.5):
        own = SimpleNamespace(
            q=torch.tensor([[1.0, 99]]),
            target_q=torch.tensor([[5.0, 99]]),
            heads={"value": torch.tensor([[value]]), "policy": torch.tensor([[0, LN3]])},
            next_heads={"value": torch.tensor([[6.0]])},
        )
        return IQL(expectile=0.9, beta=beta).losses(transition(1, 0.5), own, None, gamma=0.5)[0].item()

    # Q's target is 1 + 0.5 * 6 = 4. The action taken has the probability 1/4, and the advantage 2 or -2.
    assert loss(3.0) == pytest.approx(9 + 0.9 * 4 + math.e * math.log(4))
    assert loss(7.0) == pytest.approx(9 + 0.1 * 4 + math.log(4) / math.e)
    assert loss(3.0, beta=50) == pytest.approx(9 + 0.9 * 4 + 100 * math.log(4))


def test_dr3_penalises_the_dot_product_of_consecutive_features_through_both():
    learner = Learner(
        with_rule(DR3(coefficient=0.5), network=MLP(width=1, depth=1)), Space((1,), "float32", 1), seed=0
    )
    hidden, last = learner.online.layers
    hidden.weight.data[:], last.weight.data[:] = 2, 0
    learner.sync_target(-1, 0)
    for discount, loss, gradient in ((0.5, 1 + 0.5 * 6 * 10, 0.5 * 2 * 2 * 3 * 5), (0, 1, 0)):
        batch = transition(1, discount)
        batch.observation, batch.next_observation, batch.weight = (
            torch.tensor([[3.0]]),
            torch.tensor([[5.0]]),
            None,
        )
        found, _ = learner.objective(batch, learner.outputs(batch, learning=True), None)
        assert (found.item(), torch.autograd.grad(found, hidden.weight)[0].item()) == (loss, gradient)


class Logits(Algorithm):
    """A classification loss that forgets to say what its outputs mean."""

    @property
    def outputs_per_action(self):
        return 5

    def losses(self, batch, own, active, *, gamma):
        return -pick_distribution(own.online, batch.action).log_softmax(-1)[..., 0], None


def test_a_loss_on_logits_without_action_values_is_refused():
    with pytest.raises(ConfigError, match=r"Define action_values\(outputs\)"):
        fit(small_pair({"learner": with_rule(Logits())}))


def test_acting_bootstrapping_diagnostics_and_probes_all_use_action_values():
    class Fixed(DQN):
        def action_values(self, outputs):
            return 0 * outputs + torch.tensor([3.0, 7])

    pair = fit(small_pair(active=with_rule(Fixed(), discount=0.5), learners={}), callbacks=[ActionGap()])
    batch = pair.make_update().batch(pair.draw().shared)
    assert pair.active.outputs(batch).next_target_q.unique().tolist() == [3, 7]
    assert pair.active.policy.actions(list(batch.observation.numpy())) == [1] * 16
    assert pair.results[-1]["action_gap"] == 4 and 6 < pair.results[-1]["mean_q"] <= 7


def mlp(shape, outputs):
    return torch.nn.Sequential(torch.nn.Linear(*shape, 16), torch.nn.Tanh(), torch.nn.Linear(16, outputs))


@pytest.mark.parametrize("network", [MLP(width=16), TorchNetwork(module=mlp), R2D2(width=8, memory=4)])
def test_features_are_what_the_output_layer_is_given_and_only_online_ones_take_a_gradient(network):
    class Heads(DR3):
        def extra_heads(self, actions):
            return {"more": 3}

    sequences = {"sequence_length": 4} if isinstance(network, R2D2) else {}
    replay = ReplaySettings(capacity=200, warmup=20, batch_size=16, **sequences)
    pair = fit(
        small_pair(active=with_rule(Heads(), network=network), replay=replay), iterations=1, train_steps=60
    )
    own = pair.active.outputs(pair.make_update().batch(pair.draw().shared), learning=True)
    for prefix in ("", "next_", "target_", "next_target_"):
        features, heads = (getattr(own, prefix + name) for name in ("features", "heads"))
        *_, last = (pair.active.target if "target" in prefix else pair.active.online).layers.modules()
        torch.testing.assert_close((features @ last.weight.T + last.bias)[:, -3:], heads["more"])
        assert (features.requires_grad, heads["more"].requires_grad) == ("target" not in prefix, not prefix)
    assert not torch.equal(own.heads["more"], own.target_heads["more"])


def test_polyak_targets_move_a_share_of_the_way_after_each_update_and_are_never_copied():
    pair = small_pair(active=SMALL.model_copy(update={"tau": 0.25}), learners={}, update_period=25)
    first = pair.active.snapshot()["online"]
    fit(pair, iterations=1, train_steps=25)  # One update, at a step where a copy would be due.
    online, target = (pair.active.tensors[name] for name in ("online", "target"))
    assert not torch.equal(online, first)
    torch.testing.assert_close(target, 0.75 * first + 0.25 * online)
    assert_null_control(fit(small_pair({"twin": True}, active=SMALL.model_copy(update={"tau": 0.1}))))


def test_schedules_by_hand():
    steps = torch.tensor([0, 25, 50, 100, 999])
    linear, cosine = (
        Adam(schedule=kind, schedule_steps=100, schedule_end=0.2) for kind in ("linear", "cosine")
    )
    assert linear.rate_share(steps).tolist() == pytest.approx([1, 0.8, 0.6, 0.2, 0.2])
    assert cosine.rate_share(steps).tolist() == pytest.approx([1, 0.6 + 0.4 * 0.5**0.5, 0.6, 0.2, 0.2])
    with pytest.raises(ValueError, match=r"optimizer\.schedule_steps"):
        Adam(schedule="linear")


@pytest.mark.parametrize(
    "make",
    [
        lambda lr, **more: Adam(lr=lr, weight_decay=3, **more),
        lambda lr, **more: RMSProp(lr=lr, **more),
        lambda lr, **more: TorchOptimizer(
            kind=torch.optim.SGD, arguments={"lr": lr}, decoupled_decay=3, **more
        ),
    ],
)
def test_a_schedule_sets_each_optimizers_rate_by_the_agent_step_and_survives_extending(make):
    def trained(optimizer, *lengths):
        pair = small_pair(active=SMALL.model_copy(update={"optimizer": optimizer}), learners={})
        for iterations in lengths:
            fit(pair, iterations=iterations, train_steps=20, eval_steps=0)
        return pair.active.tensors["online"]

    # The first update is at step 20, a quarter of the way. From step 80 on, nothing is learnt.
    scheduled = make(0.04, schedule="linear", schedule_steps=80)
    torch.testing.assert_close(trained(scheduled, 1), trained(make(0.03), 1))
    assert torch.equal(trained(scheduled, 2, 4), trained(scheduled, 6))


def test_bcqs_separate_imitation_network_shares_nothing_with_the_values():
    pair = fit(small_pair({"learner": with_rule(BCQ(separate_imitation=True))}), iterations=1)
    network, x = pair.learners["passive"].online, torch.randn(5, 4)
    assert [tuple(layer.weight.shape) for layer in network.head_layers] == [(16, 4), (16, 16), (2, 16)]
    outputs = network.outputs(x)
    for part, layers in ((outputs[:, :2], network.head_layers), (outputs[:, 2:], network.layers)):
        gradients = torch.autograd.grad(part.sum(), list(layers.parameters()), retain_graph=True)
        assert not any(each.any() for each in gradients)


def test_a_fork_copies_the_values_beside_a_separate_head_but_not_into_logits():
    fork = Schedule(fork_iteration=1)
    pair = small_pair({"learner": with_rule(BCQ(separate_imitation=True))}, schedule=fork)
    pair.start_passive(1)
    torch.testing.assert_close(*(each.online(torch.ones(1, 4)) for each in pair.everyone))
    with pytest.raises(ConfigError, match=r"passive\.reinit=true"):
        small_pair(
            learners={"passive": Passive(learner=LearnerSpec(network=SMALL.network, algorithm=C51()))},
            schedule=fork,
        )


def test_the_methods_written_on_the_interface_learn_cartpole():
    """A network that has learnt nothing scores about 10, and random play 22."""
    network, optimizer = MLP(width=32), Adam(lr=0.001)
    learners = {
        type(rule).__name__: LearnerSpec(network=network, optimizer=optimizer, algorithm=rule)
        for rule in (C51(v_min=0, v_max=100), HLGauss(v_min=0, v_max=100), DR3(), IQL())
    }
    active, replay = LearnerSpec(network=network), ReplaySettings(batch_size=32)
    pair = small_pair(active=active, learners=learners, replay=replay, update_period=4)
    rows = fit(pair, iterations=12, train_steps=1000, eval_steps=600).results
    best = {name: max(row["eval_return"] for row in rows if row["agent"] == name) for name in learners}
    print(best)
    assert min(best.values()) > 100, best
