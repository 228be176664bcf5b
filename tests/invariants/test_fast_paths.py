"""The CPU's kernels, second core and bfloat16 copies, each against the plain way."""

import threading
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import fit, reproducible, same_tensors, small_pair
from hypothesis import given
from hypothesis import strategies as st

from tandemrl import LearnerSpec, Passive, Schedule, trainer
from tandemrl.acting.policy import Policy
from tandemrl.algorithms import BCQ, DQN, QRDQN, Distillation, MonteCarlo, Sarsa
from tandemrl.envs import MinAtar, Space
from tandemrl.execution.cpu.loss import regression_by_kernel
from tandemrl.execution.cpu.wide import WidePasses
from tandemrl.execution.plan import CPU, speed_up
from tandemrl.networks import MLP, MinAtar2D, MinAtar3D
from tandemrl.networks.passes import Passes
from tandemrl.optim import Adam, RMSProp
from tandemrl.replay import Encoder
from tandemrl.tandem.learner import Learner, Route

WIDE = LearnerSpec(network=MLP(width=450), target_period=25)


def plain_dense(x, parameters):
    for index, (weight, bias) in enumerate(zip(parameters[::2], parameters[1::2], strict=True)):
        x = (x.relu() if index else x) @ weight.mT + bias
    return x


def assert_fused_equals_plain(learner, inputs, *, together=False):
    """`inputs` are [2, B, ...]: observations, and next observations."""
    passes = learner.passes
    assert type(passes) is not Passes
    for name in ("online", "target"):
        learner.tensors[name].add_(0.03 * torch.randn_like(learner.tensors[name]))
        learner.changed(name)
    close = partial(torch.testing.assert_close, rtol=1e-3, atol=1e-3)
    if together:
        both = passes.online_on_both(SimpleNamespace(observation=inputs[0], both_observations=inputs))
        close(both["next_online"], learner.online.outputs(inputs[1]))
    fast = both["online"] if together else passes.online(inputs[0])
    plain = learner.online.outputs(inputs[0])
    close(passes.target(inputs[1]), learner.target.outputs(inputs[1]))
    close(fast, plain)
    weights = torch.randn_like(plain) * (torch.rand_like(plain) < 0.5)
    for layers in (learner.online.layers, learner.online.head_layers):
        parameters = list(layers.parameters())
        for stop in range(2, len(parameters) if inputs.ndim == 3 else 0, 2):
            # Rounding decides whether a unit this close to zero passes a gradient.
            weights[plain_dense(inputs[0], parameters[:stop]).abs().amin(1) < 1e-6] = 0
    flat = torch.zeros_like(learner.tensors["online"])
    torch._foreach_copy_(passes.parts(flat), passes.gradients((fast * weights).sum()))
    plain.backward(weights)
    for ours, parameter in zip(learner.online.views(flat), learner.online.parameters(), strict=True):
        expected = parameter.grad if parameter.requires_grad else torch.zeros_like(parameter)
        close(ours, expected.movedim(1, -1) if expected.ndim > 2 else expected)


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize(
    ("width", "depth", "batch", "fixed"), [(512, 2, 128, 0), (333, 3, 77, 1), (600, 2, 32, 2)]
)
@pytest.mark.parametrize("algorithm", [DQN(), QRDQN(), BCQ(separate_imitation=True)])
def test_wide_networks_equal_plain_ones(algorithm, width, depth, batch, fixed, together):
    torch.manual_seed(0)
    spec = LearnerSpec(network=MLP(width=width, depth=depth), algorithm=algorithm)
    learner = speed_up(Learner(spec, Space((4,), "float32", 3), seed=0, fixed_layers=fixed))
    for layer in learner.online.layers:  # So that some units are mostly on, and some mostly off.
        layer.bias.data.normal_(std=0.2)
    assert type(learner.passes) is WidePasses
    assert_fused_equals_plain(learner, torch.randn(2, batch, 4), together=together)


@given(st.integers(1, 200), st.integers(1, 150), st.integers(0, 3), st.integers(1, 70), st.integers(1, 30))
def test_the_wide_kernels_equal_plain_networks_of_any_shape(inputs, width, depth, batch, actions):
    torch.manual_seed(0)
    spec = LearnerSpec(network=MLP(width=width, depth=depth))
    learner = Learner(spec, Space((inputs,), "float32", actions), seed=0)
    learner.to(CPU, Route(WidePasses))
    assert_fused_equals_plain(learner, torch.randn(2, batch, inputs), together=True)


def test_the_wide_kernels_are_about_as_accurate_as_plain_float32_on_a_trained_network():
    pair = fit(small_pair(active=LearnerSpec(), learners={}), train_steps=300, eval_steps=0)
    batch = pair.make_update().batch(pair.draw().shared)
    parameters = list(pair.active.online.parameters())
    with torch.no_grad():
        exact = plain_dense(batch.observation.double(), [each.double() for each in parameters])
        ours, plain = pair.active.passes.online(batch.observation), plain_dense(batch.observation, parameters)
    assert (ours - exact).abs().mean() < 4 * (plain - exact).abs().mean()


@given(
    st.integers(1, 40),
    st.integers(0, 3),
    st.integers(1, 70),
    st.sampled_from([DQN(), QRDQN(quantiles=3), BCQ(separate_imitation=True)]),
    st.booleans(),
)
def test_fused_dense_networks_equal_plain_ones(width, depth, batch, algorithm, fixed):
    torch.manual_seed(0)
    spec = LearnerSpec(network=MLP(width=width, depth=depth), algorithm=algorithm)
    learner = speed_up(Learner(spec, Space((9,), "float32", 3), seed=0, fixed_layers=min(fixed, depth)))
    assert_fused_equals_plain(learner, torch.randn(2, batch, 9))


@given(st.tuples(*[st.integers(1, 10)] * 3), st.integers(1, 7), st.integers(1, 5), st.integers(0, 1))
def test_the_fused_minatar_network_equals_the_plain_one(shape, actions, batch, fixed):
    torch.manual_seed(0)
    space = Space(shape, "float32", actions)
    learner = speed_up(Learner(LearnerSpec(network=MinAtar3D()), space, seed=0, fixed_layers=fixed))
    assert_fused_equals_plain(learner, torch.randn(2, batch, *shape) * (torch.rand(2, batch, *shape) < 0.3))


@pytest.mark.parametrize(
    ("network", "algorithm", "space"),
    [
        (MLP(width=32), DQN(), Space((4,), "float32", 2, scale=(1, 2, 3, 4), offset=(0, 1, 0, -1))),
        (MLP(width=300), QRDQN(quantiles=7), Space((4,), "float32", 5)),
        (MLP(depth=0), DQN(), Space((20,), "uint8", 3, scale=(1 / 255,))),
        (MinAtar3D(), DQN(), Space((10, 10, 4), "bool", 6)),
        (MinAtar3D(dueling=True), QRDQN(quantiles=3), Space((10, 10, 4), "bool", 6)),
        (MLP(width=32, dueling=True), QRDQN(quantiles=3), Space((4,), "float32", 5)),
    ],
)
def test_acting_through_a_kernel_equals_acting_through_torch(network, algorithm, space):
    learner = speed_up(Learner(LearnerSpec(network=network, algorithm=algorithm), space, seed=1))
    assert type(learner.policy) is not Policy
    numbers = np.random.default_rng(0).normal(size=(100, *space.frame))
    observations = list(
        numbers.astype(np.float32) if space.dtype == "float32" else (numbers > 1).astype(space.dtype)
    )
    expected = Policy(learner.passes, learner.encoder, algorithm).actions(observations)
    assert len(set(expected)) > 1
    assert learner.policy.actions(observations) == expected
    assert [learner.policy.action(each) for each in observations] == expected


@pytest.mark.parametrize("optimizer", [RMSProp(), RMSProp(decay=0, eps=1e-12, lr=1e-9)])
def test_the_rmsprop_kernel_equals_the_plain_step(optimizer):
    torch.manual_seed(0)
    ours = torch.randn(1001)
    plain, (state, plain_state) = ours.clone(), ({"mean": [ours * 0], "square": [ours * 0]} for _ in range(2))
    for gradient in torch.randn(5, 1001):
        optimizer.step([ours], [gradient], state)
        optimizer.plain_step([plain], [gradient], plain_state, optimizer.lr)
    torch.testing.assert_close(state, plain_state)
    torch.testing.assert_close(ours, plain, rtol=0, atol=1e-5 if optimizer.decay else 0.02)


def test_the_frame_stacking_kernel_equals_plain_indexing():
    frames = torch.randint(256, (3, 5, 7, 9), dtype=torch.uint8)
    encoder = Encoder(Space((7, 9), "uint8", 2, stack=4, scale=(1 / 255,)), torch.device("cpu"))
    torch.testing.assert_close(encoder.stacked(frames, 1), frames[:, 1:].permute(0, 2, 3, 1) / 255)


@pytest.mark.parametrize(
    "algorithm", [DQN(), DQN(loss="huber", targets="active_policy"), Sarsa(loss="huber"), MonteCarlo()]
)
def test_fused_losses_equal_plain_ones(algorithm):
    torch.manual_seed(0)
    recipe = LearnerSpec(network=MLP(width=16), algorithm=algorithm, discount=0.9)
    pair = fit(small_pair({"learner": recipe}), iterations=1, train_steps=63)
    learner = pair.passive["passive"].learner
    learner.tensors["online"].normal_(std=0.3)
    batch = pair.make_update().batch(pair.replay.gather(np.arange(63)))
    own, active = learner.outputs(batch, learning=True), pair.active.outputs(batch)
    loss, share, grad_q = regression_by_kernel(algorithm, batch, own, active, gamma=0.9)
    expected = learner.objective(batch, own, active)
    torch.testing.assert_close((loss, share), expected)
    torch.testing.assert_close(torch.from_numpy(grad_q), torch.autograd.grad(expected[0], own.q)[0])
    assert (share < 1) == (not isinstance(algorithm, DQN))


def test_a_rule_with_a_loss_of_its_own_is_not_fused():
    class Silent(DQN):
        def losses(self, batch, own, active, *, gamma):
            return 0 * super().losses(batch, own, active, gamma=gamma)[0], None

    pair = fit(small_pair({"learner": LearnerSpec(network=MLP(width=16), algorithm=Silent())}))
    assert pair.results[-1]["loss"] == 0


def riders(active):
    def rider(algorithm, **settings):
        return Passive(learner=active.model_copy(update={"algorithm": algorithm}), **settings)

    return {
        "tied": rider(DQN(), tied_layers=2),
        "plain": rider(DQN()),
        "playing": rider(DQN(), own_data=0.5),
        "sarsa": rider(Sarsa(), updates=2),
        "distilled": rider(Distillation()),
    }


@pytest.mark.parametrize("schedule", [Schedule(), Schedule(fork_iteration=1, rewinds=True)])
def test_a_second_core_changes_nothing(schedule, monkeypatch):
    monkeypatch.setattr(trainer, "usable_cores", lambda: 2)
    threads, step = set(), Learner.step
    monkeypatch.setattr(
        Learner, "step", lambda *given: (threads.add(threading.current_thread()), step(*given))
    )
    make = partial(small_pair, active=WIDE, learners=riders(WIDE), schedule=schedule)
    one = fit(make(), threads=1, train_steps=400)
    assert len(threads) == 1
    two = fit(make(), train_steps=400)
    assert [thread.is_alive() for thread in threads].count(False) == 1
    assert reproducible(one.results) == reproducible(two.results)
    assert all(same_tensors(each.tensors, two.learners[name].tensors) for name, each in one.learners.items())


def test_a_second_core_convolves_with_as_many_threads_as_the_first(monkeypatch):
    monkeypatch.setattr(trainer, "usable_cores", lambda: 2)
    monkeypatch.setattr("tandemrl.execution.cpu.minatar.passes_for", lambda *_: None)
    make = partial(
        small_pair, env=partial(MinAtar, "breakout"), active=LearnerSpec(network=MinAtar2D(width=16))
    )
    one, two = (
        fit(make(), iterations=1, threads=threads).passive["passive"].learner for threads in (1, None)
    )
    assert same_tensors(one.tensors, two.tensors)


def test_divergence_on_the_second_core_names_its_learner(monkeypatch):
    monkeypatch.setattr(trainer, "usable_cores", lambda: 2)
    wild = WIDE.model_copy(update={"optimizer": Adam(lr=1e30)})
    pair = small_pair(active=WIDE, learners={"wild": wild, "tied": Passive(tied_layers=1)})
    assert [row.get("diverged_step") for row in fit(pair).results[-3:]] == [None, 24, None]


@pytest.mark.parametrize("schedule", [Schedule(), Schedule(fork_iteration=1, rewinds=True)])
def test_bfloat16_copies_never_lag_behind_the_weights(schedule, monkeypatch):
    outputs, checked = Learner.outputs, []

    def checking(self, *arguments, **options):
        checked.extend(
            torch.equal(half, self.tensors[name].bfloat16()) for name, half in self.passes.bf16.items()
        )
        return outputs(self, *arguments, **options)

    monkeypatch.setattr(Learner, "outputs", checking)
    monkeypatch.setattr("tandemrl.execution.cpu.minatar.passes_for", lambda *_: None)
    active = LearnerSpec(network=MinAtar2D(width=8), target_period=25)
    pair = small_pair(
        env=partial(MinAtar, "breakout"), active=active, learners=riders(active), schedule=schedule
    )
    fit(pair, precision="bf16-mixed", train_steps=40, threads=1)
    assert checked and all(checked)
