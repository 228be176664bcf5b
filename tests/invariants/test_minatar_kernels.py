"""The kernels for MinAtar's two networks against plain torch, and which runs take them."""

from functools import partial

import numpy as np
import pytest
import torch
from helpers import fit, small_pair

from tandemrl import LearnerSpec
from tandemrl.acting.policy import Policy
from tandemrl.algorithms import BCQ, DQN, QRDQN
from tandemrl.envs import MinAtar, Space
from tandemrl.execution import plan
from tandemrl.execution.cpu import minatar
from tandemrl.kernels import definitions
from tandemrl.networks import MinAtar2D, MinAtar3D, Nature, layers
from tandemrl.networks.passes import Passes
from tandemrl.tandem.learner import Learner, Route

BREAKOUT = Space((10, 10, 4), "bool", 6)
BOTH = pytest.mark.parametrize("kind", [MinAtar2D, MinAtar3D])


def on_kernels(network, space=BREAKOUT, algorithm=None, fixed=0):
    spec = LearnerSpec(network=network, algorithm=algorithm or DQN())
    learner = Learner(spec, space, seed=0, fixed_layers=fixed)
    learner.to(plan.CPU, Route(minatar.MinAtarPasses, minatar.MinAtarPolicy))
    return learner


def shake(learner):
    """The filters become eighths, so that their sums are exact, and many are zero, where the ReLU bends."""
    for name in ("online", "target"):
        weights = learner.tensors[name]
        weights += 0.03 * torch.randn_like(weights)
        weights[: learner.online.offset(1)] = torch.randint(-3, 4, (learner.online.offset(1),)) / 8
        learner.changed(name)


def gradient_of(passes, batches, factors):
    passes.begin()
    loss = sum((passes.online(x) * factor).sum() for x, factor in zip(batches, factors, strict=True))
    return passes.shaped(passes.gradients(loss))


def assert_close(ours, plain):
    torch.testing.assert_close(ours, plain, rtol=0, atol=2e-5 * max(1, plain.abs().max().item()))


@BOTH
@pytest.mark.parametrize("seed", range(60))
def test_values_and_gradients_equal_torchs_for_any_shape_and_input(kind, seed):
    torch.manual_seed(seed)
    random = np.random.default_rng(seed)
    pick = lambda *options: options[random.integers(len(options))]  # noqa: E731
    shape = (*random.integers(kind.smallest_image, 14, 2).tolist(), pick(1, 2, 4, 7, 10))
    network = kind(width=pick(1, 5, 16, 37, 128), depth=pick(0, 0, 1, 1, 2, 3), dueling=pick(False, True))
    algorithm, fixed = pick(DQN(), QRDQN(quantiles=11), BCQ()), pick(0, 0, random.integers(network.depth + 2))
    learner = on_kernels(network, Space(shape, "float32", pick(1, 3, 6, 7)), algorithm, int(fixed))
    shake(learner)
    ours, plain = learner.passes, Passes(learner.online, learner.target, mixed_precision=False)
    batches = []
    for _ in range(pick(1, 1, 2)):
        size, share = (pick(1, 2, 7, 32, 33), *shape), pick(0, 0.01, 0.05, 0.3, 1)
        batches.append(torch.randint(-8, 9, size) / 4 * (torch.rand(size) < share))
    with torch.no_grad():
        outputs = [plain.online(x) for x in batches]
        assert_close(ours.online(batches[0]), outputs[0])
        assert_close(ours.target(batches[0]), plain.target(batches[0]))
        assert_close(ours.with_weights(batches[0], learner.tensors["target"]), plain.target(batches[0]))
    factors = [torch.randn_like(each) * (torch.rand_like(each) < pick(0.2, 1)) for each in outputs]
    gradient_of(ours, [torch.ones_like(x) for x in batches], factors)  # It must leave nothing behind.
    for fast, slow in zip(*(gradient_of(each, batches, factors) for each in (ours, plain)), strict=True):
        assert_close(fast, slow)


@BOTH
def test_an_images_outputs_have_the_same_bits_in_any_batch(kind):
    torch.manual_seed(0)
    learner = on_kernels(kind())
    learner.tensors["online"] += 0.03 * torch.randn_like(learner.tensors["online"])
    learner.changed("online")
    images = (torch.rand(9, 10, 10, 4) < 0.05).float().numpy()
    alone = [learner.passes.outputs(image[None]) for image in images]
    assert np.array_equal(learner.passes.outputs(images), np.concatenate(alone))
    assert learner.passes.outputs(images[:0]).shape == (0, 6)


@BOTH
@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_a_number_that_is_not_finite_shows_in_the_outputs(kind, value):
    learner, images = on_kernels(kind()), torch.zeros(2, 10, 10, 4)
    images[1, 5, 5, 2] = value
    assert learner.passes.target(images).isfinite().all(1).tolist() == [True, False]
    for tensor in learner.target.views(learner.tensors["target"]):
        kept = tensor.clone()
        tensor.fill_(value)
        learner.changed("target")
        assert not learner.passes.target(torch.ones(1, 10, 10, 4)).isfinite().any()
        tensor.copy_(kept)


@BOTH
@pytest.mark.parametrize("shape", [(10, 10, 5), (10, 11, 4), (10, 40), (400,)])
def test_images_of_another_shape_are_refused(kind, shape):
    with pytest.raises(ValueError, match="not built for images of the shape"):
        on_kernels(kind()).passes.target(torch.ones(2, *shape))


@BOTH
@pytest.mark.parametrize(("dueling", "algorithm"), [(False, DQN()), (True, QRDQN(quantiles=5))])
def test_greedy_actions_equal_torchs(kind, dueling, algorithm):
    learner = on_kernels(kind(dueling=dueling), algorithm=algorithm)
    images = list(np.random.default_rng(0).random((100, 10, 10, 4)) < 0.03)
    plain = Passes(learner.online, learner.target, mixed_precision=False)
    expected = Policy(plain, learner.encoder, algorithm).actions(images)
    assert len(set(expected)) > 1
    assert learner.policy.actions(images) == expected == list(map(learner.policy.action, images))


@BOTH
@pytest.mark.parametrize(("game", "passive"), [("breakout", {}), ("seaquest", {"tied_layers": 1})])
def test_training_on_a_game_equals_torchs_to_rounding(kind, game, passive, monkeypatch):
    def trained():
        active = LearnerSpec(network=kind(), target_period=25)
        return fit(small_pair(passive, env=partial(MinAtar, game), active=active), iterations=1, eval_steps=0)

    ours = trained()
    monkeypatch.setattr(minatar, "passes_for", lambda *_: None)
    for fast, plain in zip(ours.everyone, trained().everyone, strict=True):
        assert (fast.passes.name, plain.passes.name) == ("MinAtar kernels", "torch") and fast.updates > 10
        torch.testing.assert_close(fast.tensors["online"], plain.tensors["online"], rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    ("network", "space", "passes", "policy"),
    [
        (MinAtar2D(), Space((10, 10, 10), "bool", 6), "MinAtar kernels", "kernel"),
        (MinAtar2D(depth=3, dueling=True), BREAKOUT, "MinAtar kernels", "kernel"),
        (MinAtar2D(), Space((7, 7, 3), "uint8", 6, scale=(0.1,)), "MinAtar kernels", "torch"),
        (MinAtar2D(), Space((20, 20, 3), "float32", 6), "torch", "torch"),
        (MinAtar2D(), Space((10, 10, 10), "bool", 6, offset=(-0.5,)), "torch", "torch"),
        (MinAtar2D(layer_norm=True), BREAKOUT, "torch", "torch"),
        (MinAtar3D(depth=1), Space((20, 20, 3), "float32", 6), "MinAtar kernels", "kernel"),
        (Nature(), Space((36, 36, 1), "bool", 6), "torch", "torch"),
    ],
)
def test_the_route_follows_from_the_network_and_the_space(network, space, passes, policy):
    learner = plan.acting_learner(LearnerSpec(network=network), space)
    assert (learner.passes.name, learner.policy.name) == (passes, policy)


@pytest.mark.parametrize(("kind", "layer"), [(MinAtar2D, layers.Conv), (MinAtar3D, layers.VolumeConv)])
def test_an_edited_convolution_runs_in_torch(kind, layer, monkeypatch):
    forward = layer.forward
    monkeypatch.setattr(layer, "forward", lambda self, images: 2 * forward(self, images))
    pair = small_pair(env=partial(MinAtar, "breakout"), active=LearnerSpec(network=kind()))
    try:
        assert fit(pair, iterations=1, train_steps=24, eval_steps=0).active.passes.name == "torch"
    finally:
        definitions.stands_in.cache_clear()
