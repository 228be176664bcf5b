"""Tandem R2D2 with embedded actors: the invariants, resume, and what memory is good for."""

import numpy as np
import pytest
import torch
from helpers import (
    EXAMPLES,
    R2D2,
    assert_null_control,
    call,
    in_parts,
    jobs,
    placed,
    reproducible,
    results,
    results_by_job,
    run_together,
    trained,
)
from invariants.test_execution import converted, simulated_capture
from torch._subclasses.fake_tensor import FakeTensorMode

from tandemrl import ConfigError, Trainer, trainer
from tandemrl.acting.actors import group
from tandemrl.config import build
from tandemrl.execution.cuda import graph as cuda_graph
from tandemrl.kernels.ring import ACTION
from tandemrl.tandem.learner import Route

FORK = "schedule=fork_fixed_policy schedule.fork_iteration=1"
ATARI = "env=atari env.game=pong collector.actors=2 trainer.train_steps=24 replay.warmup=18"
ATARI += " replay.batch_size=2 trainer.eval_steps=2 env.max_episode_steps=7"


def test_the_atari_preset_has_the_protocols_sizes():
    config = jobs("experiment=r2d2")[0].config
    pair = build.pair(config, {}, config.schedule.plain())
    assert (pair.sequence_layout.sequences, config.replay.warmup // 40, pair.sequence_layout.actors) == (
        99_840,
        5000,
        256,
    )
    assert config.agent.target_period // config.agent.update_period == 2500
    assert (pair.space.actions, config.env.terminal_life, config.env.reward_clip) == (18, False, None)
    assert (config.optimizer.lr, config.optimizer.eps, config.optimizer.clip_norm) == (1e-4, 1e-3, 80)
    shapes = [tuple(layer.weight.shape) for layer in pair.active.online.layers[3:]]
    assert shapes == [(512, 3136), (4 * 512, 512 + 18 + 1), (2 * 512, 512), (18 + 1, 2 * 512)]


def test_each_actor_has_its_own_epsilon():
    typed = "env=mountaincar agent.update_period=10000 replay.capacity=4000"
    typed += " trainer.train_steps=1200 epsilon.end=0.8"
    pair = trained(*R2D2, *typed.split(), "trainer.iterations=1", "epsilon.spread=60", "trainer.eval_steps=0")
    batch = pair.make_update().batch(
        pair.replay.gather(
            np.arange(270),
            pair.active.spec.horizon,
            None,
            list(pair.source.recurrent_states(pair).values())[1:],
        )
    )
    other = (pair.active.outputs(batch).q.argmax(1) != batch.action).view(6, 90, 3).float()
    shares = (other * batch.weight.view(6, 90, 3)).sum((0, 1)) / batch.weight.view(6, 90, 3).sum((0, 1))
    # Epsilons of 0.8, 0.8^31 and 0.8^61. A random action differs from the greedy one two times in three.
    assert shares.tolist() == pytest.approx([0.8 * 2 / 3, 0, 0], abs=0.07)
    assert (pair.replay.export(0, pair.replay.count)["table"][..., ACTION] >= 0).sum() in range(1200, 1203)


@pytest.mark.parametrize("typed", ["", "env=minatar", f"{ATARI} trainer.iterations=2"])
def test_a_twin_stays_identical(typed):
    pair = trained(*R2D2, *typed.split(), "passive.twin=true")
    assert_null_control(pair)
    assert pair.results[-1]["loss"] > 0


def test_a_fork_that_learns_as_the_active_agent_does_stays_identical():
    pair = trained(*R2D2, "schedule=groundhog", "schedule.fork_iteration=2")
    assert torch.equal(pair.active.tensors["online"], pair.learners["passive"].tensors["online"])


PASSIVE = [
    *(f"passive={name}" for name in ("sarsa", "distillation", "cql", "bcq", "munchausen", "layer_norm")),
    "passive=qr_dqn passive.quantiles=3",
    "passive=rem passive.heads=3",
    "passive=resets passive.period=100 passive.layers=2",
    "passive.targets=active_both",
    "passive.updates=2",
    "passive.tied_layers=2",
    "passive.frozen_layers=1",
    "passive.agent.n_step=1",
    "passive.network=mlp",
    FORK,
    f"{FORK} passive.reinit=true",
    "schedule=fork_fixed_replay schedule.fork_iteration=1",
    "",
]


def test_other_passive_settings_take_effect_and_sharing_the_active_agent_changes_nothing():
    together = [job for typed in PASSIVE for job in placed("together", *R2D2, *typed.split())]
    assert run_together(together) == []
    passive, active = (
        [results(job.folder.path, agent) for job in together] for agent in ("passive", "active")
    )
    assert len({rows[-1]["loss"] for rows in passive}) == len(PASSIVE)
    assert all(rows == active[-1] for rows, typed in zip(active, PASSIVE, strict=True) if "fork" not in typed)
    for typed in ("passive=bcq", FORK, ""):
        assert run_together(placed("alone", *R2D2, *typed.split())) == []
    assert results_by_job("alone").items() < results_by_job("together").items()
    # Four sequences every six steps, of which one is stored every four rows. Some rows are not steps.
    assert float(active[-1][-1]["replay_ratio"]) == pytest.approx(4 * 4 / 6, rel=0.15)


@pytest.mark.parametrize(
    ("typed", "reason"),
    [
        ("passive.own_data=0.1", "no actors of its own"),
        ("passive.replay_capacity=50", "stored memories"),
        ("passive.play_share=0.1", "one policy"),
        ("passive=monte_carlo", "whole episodes"),
        ("callbacks=action_gap", "single states"),
        (
            "env=atari replay.capacity=1e5 replay.batch_size=60000 passive.updates=200",
            "replay.batch_size=60000.*GB",
        ),
        ("replay.warmup=26", "at least 27"),
        ("replay.sequence_period=7", "never be trained"),
        ("collector=dask collector.workers=4", "idle"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(typed, reason):
    with pytest.raises(ConfigError, match=reason):
        call(*R2D2, *typed.split())


@pytest.mark.parametrize("typed", ["", f"{FORK} replay.record=true", f"{ATARI} trainer.iterations=2"])
def test_stopping_anywhere_changes_nothing(typed, monkeypatch):
    monkeypatch.setattr(group, "RESEED_STEPS", 12)
    (whole,), (parts,) = (placed(name, *R2D2, *typed.split()) for name in ("whole", "parts"))
    assert run_together([whole]) == []
    monkeypatch.setattr(trainer, "PROGRESS_SECONDS", 0)
    in_parts(parts)
    assert results(parts.folder.path) == results(whole.folder.path)


def test_the_gpus_order_of_work_gives_the_plain_results(monkeypatch, caplog):
    monkeypatch.setattr(cuda_graph, "_capture", simulated_capture())
    config = jobs(*R2D2, "env=minatar")[0].config
    pair, fitter = (
        build.pair(config, {"passive": config}, config.schedule.plain()),
        Trainer(**build.trainer_settings(config)),
    )
    fitter._graphs = True
    assert reproducible(fitter.fit(pair)) == reproducible(trained(*R2D2, "env=minatar").results)
    assert "uncaptured" not in caplog.text


@pytest.mark.parametrize("rule", ["dqn", "cql", "bcq", "munchausen", "rem", "layer_norm", "weight_decay"])
def test_on_another_device_the_update_touches_no_host_tensor_and_reads_no_value(rule):
    pair = trained(*R2D2, "env=minatar", "trainer.iterations=1", "trainer.train_steps=30", f"passive={rule}")
    draw = pair.draw()
    with FakeTensorMode(allow_non_fake_inputs=True):

        def fake(tensor):
            return torch.empty(tensor.shape, dtype=tensor.dtype, device="meta")

        for learner in pair.everyone:
            learner.bind({name: fake(tensor) for name, tensor in learner.tensors.items()}, Route())
        pair.replay.device = torch.device("meta")
        assert pair.make_update()(converted(draw, fake)).device.type == "meta"


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_runs_captured_and_a_twin_stays_identical(caplog):
    assert_null_control(trained(*R2D2, "env=minatar", "passive.twin=true", "trainer.device=cuda"))
    assert "uncaptured" not in caplog.text


def test_memory_solves_a_choice_twenty_steps_after_its_cue_and_a_feed_forward_agent_is_at_chance():
    typed = "experiment=r2d2 env=cue trainer.iterations=1 trainer.train_steps=16000 trainer.eval_steps=8000"
    feed_forward = "passive.network=mlp passive.network.depth=1"
    pair = trained(f"--config-dir={EXAMPLES}", *typed.split(), *feed_forward.split(), "trainer.device=cpu")
    recurrent, without_memory = (row["eval_return"] for row in pair.results[-2:])
    assert recurrent > 0.9
    assert without_memory == pytest.approx(0.5, abs=0.08)
