"""Every way of running the update, against the plain one."""

from functools import partial

import pytest
import torch
from helpers import SMALL, fit, reproducible, same_tensors, small_pair
from torch._subclasses.fake_tensor import FakeTensorMode

from tandemrl import ConfigError, LearnerSpec, Passive, ReplaySettings, Schedule, Trainer
from tandemrl.algorithms import DQN, QRDQN, Distillation, MonteCarlo, Sarsa
from tandemrl.envs import Atari, ClassicControl, MinAtar
from tandemrl.execution import plan
from tandemrl.execution.cuda import graph as cuda_graph
from tandemrl.execution.trial import identical, trial
from tandemrl.networks import MLP, MinAtar3D, Nature
from tandemrl.optim import RMSProp
from tandemrl.tandem.learner import Route
from tandemrl.tandem.update import Draw

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
SUITES = {
    "classic": (partial(ClassicControl, "mountaincar", max_episode_steps=20), SMALL),
    "minatar": (partial(MinAtar, "breakout"), LearnerSpec(network=MinAtar3D())),
    "atari": (
        partial(Atari, "pong", max_episode_steps=20),
        LearnerSpec(network=Nature(width=32), optimizer=RMSProp()),
    ),
}
UNFUSED = {
    "deeper minatar": (SUITES["minatar"][0], LearnerSpec(network=MinAtar3D(depth=1))),
    "wide": (SUITES["classic"][0], LearnerSpec(network=MLP(width=1500))),
}


def every_rule(suite, **options):
    env, active = (SUITES | UNFUSED)[suite]

    def rider(algorithm, **settings):
        return Passive(learner=active.model_copy(update={"algorithm": algorithm}), **settings)

    learners = {
        "dqn": rider(DQN(targets="active_both", loss="huber"), tied_layers=1),
        "sarsa": rider(Sarsa(), updates=2),
        "monte_carlo": rider(MonteCarlo(), own_data=0.5),
        "quantiles": rider(QRDQN(quantiles=5)),
        "distilled": rider(Distillation(), replay_capacity=35),
    }
    return small_pair(env=env, active=active, learners=learners, **options)


def converted(draw, convert):
    return Draw(draw.step, {name: type(each)(*map(convert, each)) for name, each in draw.samples.items()})


def are_stacked(pairs):
    return len({pair.active.tensors["online"].untyped_storage().data_ptr() for pair in pairs}) == 1


def ready(pair, precision="32"):
    Trainer(iterations=1, train_steps=100, device="cpu", precision=precision).setup(pair)
    pair.enter(0)
    pair.play(40)
    return pair.make_update(), pair.draw()


@pytest.mark.parametrize("mixed", [False, True])
@pytest.mark.parametrize("suite", SUITES)
def test_on_another_device_the_update_touches_no_host_tensor_and_reads_no_value(suite, mixed):
    """Fake tensors refuse to mix devices, and to give their values to Python."""
    update, draw = ready(every_rule(suite))
    with FakeTensorMode(allow_non_fake_inputs=True):

        def fake(tensor):
            return torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")

        for learner in update.learners:
            learner.bind(
                {name: fake(tensor) for name, tensor in learner.tensors.items()}, Route(mixed_precision=mixed)
            )
        losses = update(converted(draw, fake))
        with pytest.raises(RuntimeError, match="device"):
            update(converted(draw, lambda tensor: fake(tensor) if tensor.ndim > 2 else tensor))
    assert (losses.device.type, losses.shape) == ("meta", (14,))


def test_an_update_keeps_its_tensors_where_they_are():
    update, draw = ready(every_rule("classic"))

    def addresses():
        return [tensor.data_ptr() for learner in update.learners for tensor in learner.tensors.values()]

    before = addresses()
    update(draw)
    assert addresses() == before


def simulated_capture(fault=None):
    """Stands in for a CUDA graph, and like one always returns the same tensor."""

    def capture(branches, learners):
        if fault == "fails":
            raise RuntimeError("operation not permitted when stream is capturing")

        def run():
            return torch.stack([branch() for branch in branches])

        result = trial(learners, run)[0]
        return lambda: result if fault else result.copy_(run())

    return capture


@pytest.mark.parametrize("fault", [None, "fails", "ignores its input"])
def test_a_capture_is_checked_and_given_up_with_a_warning(monkeypatch, caplog, fault):
    monkeypatch.setattr(cuda_graph, "_capture", simulated_capture(fault))
    pair = every_rule("classic")
    update, draw = ready(pair)
    before = pair.active.snapshot()
    run = cuda_graph.captured_updates([update], [draw])
    assert same_tensors(pair.active.tensors, {name: before[name] for name in pair.active.tensors})
    assert pair.active.updates == 0
    assert ("uncaptured" in caplog.text) == bool(fault)
    draw = pair.draw()
    expected = trial(update.learners, lambda: update(draw))
    assert identical(trial(update.learners, lambda: run([draw])[0]), expected)


@pytest.mark.parametrize(
    ("suite", "schedule"),
    [
        ("minatar", Schedule()),
        ("minatar", Schedule(fork_iteration=1, active_learns=False, collects=False)),
        ("classic", Schedule(fork_iteration=1, rewinds=True)),
        ("atari", Schedule()),
    ],
)
def test_the_gpus_order_of_work_gives_each_seed_its_plain_results(suite, schedule, monkeypatch, caplog):
    """Seeds act in lockstep through fixed buffers, and passive updates are held back."""
    monkeypatch.setattr(cuda_graph, "_capture", simulated_capture())
    length = (
        {"iterations": 1, "train_steps": 24} if suite == "atari" else {"iterations": 2, "train_steps": 60}
    )
    together = [every_rule(suite, schedule=schedule, seed=seed) for seed in range(2)]
    trainer = Trainer(**length, eval_steps=50, device="cpu")
    trainer._graphs = True
    trainer.fit_together(together)
    alone = fit(every_rule(suite, schedule=schedule, seed=1), **length)
    assert "uncaptured" not in caplog.text
    assert trainer.route["graphs"] and trainer.route["learners"]["sarsa"]["runs"] == "during play"
    assert [each.updates for each in together[1].everyone] == [each.updates for each in alone.everyone]
    assert reproducible(together[1].results) == reproducible(alone.results)


@needs_gpu
@pytest.mark.parametrize("suite", SUITES)
def test_cuda_seeds_side_by_side_equal_each_alone(suite, caplog):
    together = [every_rule(suite, seed=seed) for seed in range(3)]
    Trainer(iterations=3, train_steps=40, eval_steps=50).fit_together(together)
    alone = fit(every_rule(suite, seed=2), device="auto", train_steps=40)
    assert "uncaptured" not in caplog.text
    assert reproducible(together[2].results) == reproducible(alone.results)


@needs_gpu
@pytest.mark.parametrize("suite", SUITES)
def test_cuda_runs_captured_and_reproducibly(suite, caplog):
    first, second = (fit(every_rule(suite), device="auto", train_steps=40) for _ in range(2))
    assert first.draw().shared.frames.is_cuda
    assert "uncaptured" not in caplog.text
    assert reproducible(first.results) == reproducible(second.results)


@needs_gpu
@pytest.mark.parametrize("suite", SUITES)
def test_cuda_losses_equal_the_cpus_to_rounding(suite):
    update, draw = ready(every_rule(suite))
    expected = trial(update.learners, lambda: update(draw))[0]
    for learner in update.learners:
        learner.to(torch.device("cuda"), Route())
    losses = update(converted(draw, torch.Tensor.cuda))
    torch.testing.assert_close(losses.cpu(), expected, rtol=1e-2, atol=1e-4)


@pytest.mark.parametrize("schedule", [Schedule(), Schedule(fork_iteration=1, rewinds=True)])
def test_seeds_trained_together_get_the_results_that_they_would_alone(schedule):
    replay = ReplaySettings(capacity=200, warmup=40, batch_size=32)
    make = partial(every_rule, "classic", schedule=schedule, replay=replay)
    together = [make(seed=seed) for seed in range(3)]
    (trainer := Trainer(iterations=3, train_steps=100, eval_steps=50, device="cpu")).fit_together(together)
    assert trainer.route["stacked"] and are_stacked(together)
    for seed, pair in enumerate(together):
        alone = fit(make(seed=seed))
        assert reproducible(pair.results) == reproducible(alone.results)
        assert [each.updates for each in pair.everyone] == [each.updates for each in alone.everyone]
        assert all(
            same_tensors(pair.learners[name].tensors, each.tensors) for name, each in alone.learners.items()
        )


def test_stacking_does_not_drift_over_twenty_thousand_steps():
    active = LearnerSpec(network=MLP(width=32), optimizer=RMSProp())  # The compiled loop stacks nothing.
    make = partial(small_pair, active=active, replay=ReplaySettings())
    together, length = [make(seed=seed) for seed in range(2)], {"iterations": 2, "train_steps": 10_000}
    Trainer(**length, eval_steps=50, device="cpu").fit_together(together)
    assert same_tensors(together[1].active.tensors, fit(make(seed=1), **length).active.tensors)
    assert are_stacked(together)


def test_pairs_that_differ_in_more_than_their_seed_are_not_trained_together():
    with pytest.raises(ConfigError, match="only in their seed"):
        Trainer().fit_together([small_pair(), small_pair({"updates": 2}, seed=1)])
    with pytest.raises(ConfigError, match="a folder of its own"):
        Trainer(output_dir="run").fit_together([small_pair(), small_pair(seed=1)])


@pytest.mark.parametrize("suite", ["deeper minatar", "wide", "atari"])
def test_mixed_precision_keeps_float32_state_and_nearly_the_same_losses(suite, monkeypatch):
    monkeypatch.setattr("tandemrl.execution.cpu.minatar.passes_for", lambda *_: None)  # They are float32.
    update, draw = ready(pair := every_rule(suite))
    expected = trial(update.learners, lambda: update(draw))[0]
    routes = plan.choose([pair], plan.CPU, mixed_precision=True).routes.values()
    for learner, route in zip(update.learners, routes, strict=True):
        learner.to(plan.CPU, route)
    losses = update(draw)
    assert not torch.equal(losses, expected)
    torch.testing.assert_close(losses, expected, rtol=0.05, atol=1e-4)
    assert {t.dtype for learner in update.learners for t in learner.tensors.values()} == {torch.float32}
