"""Each remedy against values worked out by hand, and their ranking."""

import math
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from commands.test_report import figures, table
from helpers import (
    EXAMPLES,
    TINY,
    call,
    jobs,
    placed,
    reproducible,
    results,
    results_by_job,
    run_together,
    trained,
)
from made_up_runs import write_sweep
from unit.test_reference import batch_of

from tandemrl import LearnerSpec, Trainer
from tandemrl.algorithms import BCQ, CQL, REM, Munchausen, noise
from tandemrl.analysis.findings import Findings
from tandemrl.analysis.statistics import share_closed
from tandemrl.analysis.summary import summarise
from tandemrl.config import build
from tandemrl.envs import Space
from tandemrl.networks import MLP, MinAtar2D
from tandemrl.optim import Adam
from tandemrl.sweep.grouping import trunk_key
from tandemrl.tandem.learner import Learner

# Action 0 paid 1, and the next state counts by half.
BATCH = batch_of(
    {"action": torch.tensor([0]), "reward": torch.tensor([1.0]), "discount": torch.tensor([0.5])}
)
LN3 = math.log(3)


def loss(algorithm, **outputs):
    own = {key: value if isinstance(value, dict) else torch.tensor([value]) for key, value in outputs.items()}
    return algorithm.losses(BATCH, SimpleNamespace(**own), None, gamma=0.5)[0].item()


def test_cql_adds_the_log_sum_exp_less_the_value_taken():
    # The target is 1 + 0.5 * 6 = 4, so the error squared is 16. The penalty is log(1 + 3) - 0.
    found = loss(CQL(alpha=2), q=[0, LN3], next_q=[0.0, 9], next_target_q=[8.0, 6])
    assert found == pytest.approx(16 + 2 * math.log(4))


@pytest.mark.parametrize(("threshold", "target"), [(0.3, 4), (0.4, 5), (0, 4)])
def test_bcq_bootstraps_and_acts_only_on_actions_that_are_likely_enough(threshold, target):
    # Action 1 is the greedy one, and a third as likely as action 0, though its probability is a quarter.
    heads, rule = {"imitation": torch.tensor([[LN3, 0]])}, BCQ(threshold=threshold)
    found = loss(rule, q=[1.0, 7], next_q=[0.0, 9], next_target_q=[8.0, 6], heads=heads, next_heads=heads)
    assert found == pytest.approx((target - 1) ** 2 - math.log(3 / 4) + 0.01 * LN3**2 / 2)
    learner = Learner(LearnerSpec(network=MLP(depth=0), algorithm=rule), Space((1,), "float32", 2), seed=0)
    learner.online.layers[0].bias.data[:] = torch.tensor([0, 9, LN3, 0])
    assert learner.policy.action(np.zeros(1, np.float32)) == (target == 4)


@pytest.mark.parametrize(("floor", "log_policy"), [(-9, 2 * math.log(1 / 4)), (-1, -1)])
def test_munchausen_adds_the_clipped_log_policy_and_bootstraps_softly(floor, log_policy):
    # At temperature 2 the target network's policy is (1/4, 3/4) here. Next, the soft value is 4 + 2 log 2.
    found = loss(
        Munchausen(bonus=0.5, temperature=2, floor=floor),
        q=[1.0, 7],
        target_q=[0, 2 * LN3],
        next_target_q=[4.0, 4],
    )
    assert found == pytest.approx((1 + 0.5 * log_policy + 0.5 * (4 + 2 * math.log(2)) - 1) ** 2)


def test_rem_takes_the_maximum_after_mixing_the_heads(monkeypatch):
    monkeypatch.setattr(noise, "uniform", lambda key, count: torch.tensor([0.2, 0.6]))
    # The shares are 1/4 and 3/4: Q(s, 0) = 1, and the next values are 2 and 3. Maxima first would give 5.
    found = loss(REM(heads=2), online=[[4.0, 0], [9, 9]], next_target=[[8.0, 0], [0, 4]], state={"key": None})
    assert found == pytest.approx((1 + 0.5 * 3 - 1) ** 2)


def test_rems_shares_are_uniform_and_new_for_each_update():
    numbers = noise.uniform(noise.new_key(2**63 - 5) + torch.arange(2000)[:, None], 8).numpy()
    assert np.histogram(numbers, 4, (0, 1))[0] / numbers.size == pytest.approx([0.25] * 4, abs=0.01)
    assert abs(np.corrcoef(np.hstack([numbers[1:], numbers[:-1]]).T) - np.eye(16)).max() < 0.08
    learner = trained(*TINY, "passive=rem", "passive.heads=3").learners["passive"]
    assert learner.state["key"] - noise.new_key(learner.seed) == len(range(20, 271, 4))


def test_layer_norm_normalises_each_hidden_layer_before_its_relu():
    network = MLP(width=2, depth=1, layer_norm=True).build(
        Space((1,), "float32", 1), outputs_per_action=1, seed=0
    )
    network.layers[0].weight.data[:], network.layers[1].weight.data[:] = torch.tensor([[10.0], [30]]), 3
    # 20 and 60 become -1 and 1.
    assert network(torch.tensor([[2.0]])).item() == pytest.approx(3)
    images = MinAtar2D(layer_norm=True).build(Space((5, 5, 2), "bool", 3), outputs_per_action=1, seed=0)
    x = torch.rand(4, 5, 5, 2)
    torch.testing.assert_close(images.hidden(x), images.hidden(100 * x), rtol=0.01, atol=0.01)


def test_weight_decay_and_clipping_by_hand():
    weights, optimizer = torch.tensor([2.0, -4]), Adam(lr=0.1, weight_decay=0.5, eps=1e-9, clip_norm=1)
    optimizer.clip(gradients := [torch.tensor([3.0]), torch.tensor([4.0])])
    assert torch.cat(gradients).tolist() == pytest.approx([0.6, 0.8])
    state = {name: [tensor] for name, tensor in optimizer.initial_state(weights).items()}
    optimizer.step([weights], [torch.tensor([1.0, 0])], state)
    assert weights.tolist() == pytest.approx([2 * 0.95 - 0.1, -4 * 0.95])


def test_a_reset_renews_the_last_layers_and_the_optimizer_after_the_evaluation():
    typed = *TINY, "agent.reset_period=90", "agent.reset_layers=1"
    pair, plain = trained(*typed, "trainer.iterations=1"), trained(*TINY, "trainer.iterations=1")
    assert reproducible(pair.results) == reproducible(plain.results)
    pair.reset_weights()
    active, passive, start = *pair.everyone, pair.active.online.offset(2)
    assert torch.equal(active.tensors["online"][:start], plain.active.tensors["online"][:start])
    lasts = [each.tensors["online"][start:] for each in (active, passive, plain.active)]
    assert len({tuple(each.tolist()) for each in lasts}) == 3
    assert torch.equal(active.tensors["target"][start:], lasts[0]) and not active.tensors["mean"].any()
    assert trained(*typed, "trainer.iterations=2").active.tensors["count"] == len(range(92, 181, 4))


@pytest.mark.parametrize(
    ("option", "spelled"),
    [
        ("passive=layer_norm", "passive.network.layer_norm=true"),
        ("passive=weight_decay passive.strength=3", "passive.optimizer.weight_decay=3"),
        ("passive=resets passive.period=70", "passive.agent.reset_period=70"),
    ],
)
def test_an_option_equals_the_settings_that_it_stands_for(option, spelled):
    short, long, plain = (
        reproducible(trained(*TINY, *each.split()).results) for each in (option, spelled, "")
    )
    assert short == long != plain


def test_the_preset_runs_all_on_one_active_agent_and_each_ones_settings_can_be_swept():
    typed = "experiment=remedies", *TINY, "passive.heads=2", "passive.period=50", "passive.alpha=0.1,1"
    assert len({trunk_key(job.config) for job in jobs(*typed)}) == 5
    stackable = "passive=dqn,cql,bcq,munchausen,rem,weight_decay,resets"
    assert run_together(placed("stacked", *typed, stackable, "seed=0,1")) == []
    assert run_together(chosen := placed("all", *typed, "seed=1")) == []
    assert len({results(job.folder.path)[-1]["loss"] for job in chosen}) == len(chosen) == 13
    assert len(results_by_job("stacked").keys() & (every := results_by_job("all")).keys()) == 8
    assert all(every.get(job, rows) == rows for job, rows in results_by_job("stacked").items())


def test_the_share_of_the_gap_is_unclipped_paired_and_needs_a_clear_gap():
    passive, active = np.array([0.0, 100, 200]), np.array([10.0, 110, 210])
    assert share_closed(remedy=passive + 15, passive=passive, active=active) == (1.5, 1.5, 1.5)
    # Without noise in the gap, the interval is the gain's t-interval: -3 +- 4.303 * 3 / sqrt(3).
    found = share_closed(remedy=passive - np.array([3, 6, 0]), passive=passive, active=active)
    assert found == pytest.approx((-0.3, -1.045, 0.445), abs=1e-3)
    for unclear in ([1, 1, 30], [0, 0, 0], [-5, -5, -5]):
        assert math.isnan(share_closed(remedy=active, passive=passive, active=passive + unclear).value)


def test_the_report_ranks_remedies_and_says_where_there_is_no_gap(capsys):
    finals = {"dqn": 20, "cql": 60, "bcq": 120, "rem": 10}
    typed = "passive=dqn,cql,bcq,rem env=cartpole,acrobot seed=0,1,2 trainer.iterations=10"
    write_sweep("runs", typed, lambda c: finals[c.passive.name] if c.env.name == "cartpole" else 100)
    call("report", "runs")
    assert "acrobot: passive DQN is not clearly below" in capsys.readouterr().out
    rows = [(r["variant"], r["gap_closed"], r["rank"]) for r in table("runs") if r["task"] == "cartpole"]
    assert rows == [
        ("passive=dqn", "", ""),
        ("passive=bcq", "1.25", "1"),
        ("passive=cql", "0.5", "2"),
        ("passive=rem", "-0.125", "3"),
    ]
    assert {row["gap_closed"] for row in table("runs") if row["task"] != "cartpole"} == {""}
    assert [bar.get_width() for bar in figures()["gap_closed"].axes[0].patches] == [1.25, 0.5, -0.125]
    assert Path("runs/report/gap_closed.pdf").exists()


def shares():
    return {
        row.variant: row.gap_closed
        for row in summarise(Findings.read(Path("runs"))).dropna(subset="rank").itertuples()
    }


def test_a_remedy_is_measured_against_dqn_with_the_same_settings_and_on_the_same_active_agents():
    finals = {("dqn", 1): 20, ("dqn", 2): 60, ("cql", 1): 40, ("cql", 2): 90}
    typed = "passive=dqn,cql passive.updates=1,2 seed=0,1 trainer.iterations=5"
    write_sweep("runs", typed, lambda config: finals[config.passive.name, config.passive.updates])
    found = {
        name.replace("passive.updates=", "").removeprefix("passive="): share
        for name, share in shares().items()
    }
    assert found == {"dqn 2": 0.5, "cql 1": 0.25, "cql 2": 0.75}
    shutil.rmtree("runs")
    for name, width in (("dqn", 16), ("cql", 4), ("bcq", 16)):
        typed = f"--config-dir={EXAMPLES} network=residual passive={name} network.width={width} seed=0,1"
        write_sweep(f"runs/{name}", f"{typed} trainer.iterations=5", lambda config: 50)
    assert shares() == {"network.width=16 passive=bcq": 0}


def test_a_passive_agent_that_plays_takes_its_share_of_the_steps_and_shares_no_active_agent():
    typed = *TINY, "env=mountaincar", "agent.update_period=9999", "epsilon.end=0", "replay.capacity=2000"
    config = jobs(*typed, "passive.play_share=0.1", "trainer.train_steps=600")[0].config
    pair = build.pair(config, {"passive": config}, config.schedule.plain())
    for action, learner in enumerate(pair.everyone):
        learner.online.layers[-1].bias.data[action] = 99
    Trainer(**build.trainer_settings(config)).fit(pair)
    assert pair.replay.export(0, 1800)["table"][:, 0].mean() == pytest.approx(0.1, abs=0.02)
    swept = jobs(*TINY, "passive.play_share=0,0.1", "passive=dqn,cql")
    assert len({trunk_key(job.config) for job in swept}) == 3
    write_sweep("runs", "passive.play_share=0,0.1 seed=0,1 trainer.iterations=5", lambda config: 50)
    call("report", "runs")
    assert {row["baseline"] for row in table("runs")} == {""}


def test_the_remedies_own_grids_add_up_instead_of_multiplying():
    keys = "alpha", "threshold", "temperature", "strength", "bonus"
    grids = [f"passive.{key}=0.1,0.2,0.3,0.4,0.5,0.6,0.7,0.8" for key in keys]
    # Munchausen has two of the axes. DQN and seven of the remedies have none.
    assert len(jobs("experiment=remedies", "seed=0", *grids)) == 3 * 8 + 8 * 8 + 8
