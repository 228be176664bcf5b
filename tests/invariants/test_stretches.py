"""Passive learners follow the active side a stretch at a time, by a route that is planned and recorded."""

from functools import partial

import pytest
import torch
from helpers import SMALL, fit, reproducible, same_tensors, small_pair

from tandemrl import Callback, ConfigError, LearnerSpec, Passive, ReplaySettings, Schedule, Trainer, trainer
from tandemrl.algorithms import BCQ, CQL, DQN, DR3, Distillation, MonteCarlo, Resets, Sarsa
from tandemrl.envs import MinAtar
from tandemrl.execution import plan, stretches
from tandemrl.networks import MLP, MinAtar2D, MinAtar3D
from tandemrl.optim import Adam, RMSProp
from tandemrl.tandem.learner import Learner


def rider(algorithm, spec=SMALL, **settings):
    return Passive(learner=spec.model_copy(update={"algorithm": algorithm}), **settings)


RIDERS = {
    "dqn": rider(DQN(targets="active_both"), updates=2),
    "sarsa": rider(Sarsa(), SMALL.model_copy(update={"n_step": 3, "target_period": 7})),
    "monte_carlo": rider(MonteCarlo(), replay_capacity=20),
    "distilled": rider(Distillation(), SMALL.model_copy(update={"tau": 0.1})),
    "resets": rider(
        Resets(period=70), SMALL.model_copy(update={"optimizer": Adam(schedule="linear", schedule_steps=200)})
    ),
}


def route(pair, **settings):
    fitter = Trainer(**{"iterations": 1, "train_steps": 24, "eval_steps": 0, "device": "cpu"} | settings)
    fitter.fit(pair)
    return fitter.route["learners"]


@pytest.mark.parametrize("schedule", [Schedule(), Schedule(fork_iteration=1, rewinds=True)])
def test_results_never_depend_on_where_stretches_are_cut(schedule, monkeypatch):
    """The ring is overwritten many times within the longest stretch."""
    replay = ReplaySettings(capacity=20, warmup=20, batch_size=16)
    make, order, step = (
        partial(small_pair, learners=RIDERS, schedule=schedule, replay=replay),
        [],
        Learner.step,
    )
    monkeypatch.setattr(Learner, "step", lambda learner, batch: (order.append(learner), step(learner, batch)))
    monkeypatch.setattr(trainer, "PROGRESS_SECONDS", 99)

    def longest_lead(pair):
        fit(pair)
        marks = "".join("a" if each is pair.active else " " for each in order if each in pair.everyone)
        return len(max(marks.split()[schedule.forks :], key=len))

    long, short = make(), make()
    assert longest_lead(long) > 15
    monkeypatch.setattr(stretches, "LONGEST_STRETCH", 1)
    assert longest_lead(short) <= 2
    monkeypatch.setattr(plan, "_may_follow", lambda agent: False)
    for other in (short, fit(make())):
        assert reproducible(other.results) == reproducible(long.results)
        assert all(
            same_tensors(a.tensors, b.tensors) for a, b in zip(other.everyone, long.everyone, strict=True)
        )


def test_a_follower_gets_the_same_batches_in_the_same_order():
    seen = {"mse": [], "huber": []}

    class Spy(DQN):
        pure = True

        def losses(self, batch, own, active, *, gamma):
            seen[self.loss].append((int(batch.step), batch.observation.tolist(), batch.action.tolist()))
            return super().losses(batch, own, active, gamma=gamma)

    pair = small_pair(active=rider(Spy()).learner, learners={"passive": rider(Spy(loss="huber"))})
    assert route(pair, train_steps=300)["passive"]["runs"] == "in turn"
    assert seen["mse"] == seen["huber"] and [each[0] for each in seen["mse"]] == list(range(20, 301, 4))


@pytest.mark.parametrize(("optimizer", "calls"), [(Adam(), 8), (RMSProp(), 75)])
def test_followers_catch_up_before_every_callback(optimizer, calls, monkeypatch):
    class Level(Callback):
        calls = 0

        def on_progress(self, trainer, pair):
            Level.calls += 1
            assert same_tensors(*(each.tensors for each in pair.everyone))

    monkeypatch.setattr(trainer, "PROGRESS_SECONDS", 0)
    active = SMALL.model_copy(update={"optimizer": optimizer})
    fit(small_pair({"twin": True}, active=active), callbacks=[Level()], eval_steps=0)
    assert Level.calls > calls


def test_a_callback_is_called_once_for_each_evaluation_with_all_learners():
    class Seen(Callback):
        def __init__(self):
            self.calls = []

        def on_results(self, trainer, pair, rows):
            assert [row["agent"] for row in rows] == list(pair.learners)
            self.calls.append(len(rows))

    for schedule, sizes in ((Schedule(), [2, 2, 2, 2]), (Schedule(fork_iteration=2), [1, 1, 2, 2])):
        fit(small_pair(schedule=schedule), callbacks=[seen := Seen()])
        assert seen.calls == sizes


class Undeclared(CQL):
    pass


@pytest.mark.parametrize(
    ("passive", "expected"),
    [
        (rider(DQN()), ("narrow kernels", "kernel", "kernel", "in turn")),
        (rider(DQN(), LearnerSpec(network=MLP(width=400))), ("wide kernels", "kernel", "kernel", "in turn")),
        (rider(DQN(), LearnerSpec()), ("wide kernels", "kernel", "kernel", "second core")),
        (rider(CQL()), ("narrow kernels", "torch", "kernel", "in turn")),
        (rider(BCQ(separate_imitation=True)), ("narrow kernels", "torch", "torch", "in turn")),
        (rider(DR3()), ("torch", "torch", "kernel", "in turn")),
        (rider(Undeclared()), ("narrow kernels", "torch", "kernel", "in step")),
        (rider(DQN(), tied_layers=1), ("narrow kernels", "kernel", "kernel", "in step")),
        (rider(DQN(), play_share=0.1), ("narrow kernels", "kernel", "kernel", "in step")),
    ],
)
def test_the_route_taken_and_that_no_passive_learner_changes_the_active_ones(passive, expected, monkeypatch):
    """RMSProp keeps the pair out of the compiled loop."""
    monkeypatch.setattr(trainer, "usable_cores", lambda: 2)
    active = SMALL.model_copy(update={"optimizer": RMSProp()})
    taken = route(pair := small_pair(active=active, learners={"passive": passive}))
    assert tuple(taken["passive"].values()) == (*expected, False)
    assert tuple(taken["active"].values()) == ("narrow kernels", "kernel", "kernel", "in step", False)
    assert [each.passes.name for each in pair.everyone] == ["narrow kernels", expected[0]]


@pytest.mark.parametrize(
    ("network", "passes"), [(MinAtar3D(), "MinAtar kernels"), (MinAtar2D(layer_norm=True), "torch")]
)
def test_the_route_on_images(network, passes):
    pair = small_pair(env=partial(MinAtar, "breakout"), active=LearnerSpec(network=network))
    assert route(pair, threads=1)["active"]["passes"] == passes


def test_purity_is_declared_and_never_inherited_or_taken_from_a_modules_name():
    class Moved(DQN):
        __module__ = "tandemrl.algorithms.rules"

    class Declared(DQN):
        pure = True

    assert [kind().pure for kind in (DQN, Moved, Declared, Undeclared)] == [True, False, True, False]
    pair = fit(small_pair(learners={"moved": rider(Moved()), "declared": rider(Declared())}))
    assert [each.updates for each in pair.everyone] == [71] * 3


def test_a_pure_loss_gets_only_the_active_outputs_that_it_declares():
    class Peeks(DQN):
        pure = True

        def losses(self, batch, own, active, *, gamma):
            return (own.q - active.q).square().mean(-1), None

    with pytest.raises(ConfigError, match="active_outputs do not list 'q'"):
        fit(small_pair(learners={"passive": rider(Peeks())}))


@pytest.mark.parametrize("mistake", [lambda q: q.mean(), lambda q: q[:, 0].detach().reshape(16)])
def test_a_pure_loss_that_would_mix_seeds_is_not_stacked(mistake, caplog):
    class Mixes(DQN):
        pure = True

        def losses(self, batch, own, active, *, gamma):
            return super().losses(batch, own, active, gamma=gamma)[0] * (1 + mistake(own.q).square()), None

    together = [small_pair(learners={"passive": rider(Mixes())}, seed=seed) for seed in range(2)]
    Trainer(iterations=3, train_steps=100, eval_steps=50, device="cpu").fit_together(together)
    assert "cannot be stacked" in caplog.text
    alone = fit(small_pair(learners={"passive": rider(Mixes())}, seed=1))
    assert torch.equal(together[1].everyone[1].tensors["online"], alone.everyone[1].tensors["online"])
