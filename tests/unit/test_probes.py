"""Probes: their values by hand, and that they change nothing."""

from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import (
    TINY,
    call,
    fit,
    placed,
    results,
    results_by_job,
    run_together,
    same_tensors,
    scalars,
    small_pair,
    trained,
)

from tandemrl import ConfigError, Epsilon, analysis
from tandemrl.callbacks import ActionGap, DormantUnits, FeatureRank, GreedyInData, PolicyChurn, Probe, Visited
from tandemrl.envs import ClassicControl


def measured(probe, **view):
    return {name: np.mean(value) for name, value in probe.measure(SimpleNamespace(**view)).items()}


def test_each_probe_by_hand():
    assert measured(ActionGap(), q=np.array([[1, 7, 4], [2, 2, 0]])) == {"action_gap": 1.5}
    # One of two states changes in the first update, and none in the second.
    assert measured(PolicyChurn(), greedy=[0, 1], later_greedy=[[1, 1], [1, 1]]) == {"policy_churn": 0.25}
    assert measured(GreedyInData(), greedy=np.array([0, 1, 1, 1]), action=np.ones(4)) == {
        "greedy_in_data": 0.75
    }
    # Singular values of 90, 9.5 and 0.5: two make 99.5 % of the sum. Of the squares, one would make 98.9 %.
    features = torch.diag(torch.tensor([9.5, 90, 0.5]))[:, None]
    ranks = [
        measured(FeatureRank(delta=delta), hidden=[features])["feature_rank"] for delta in (0.05, 0.01, 0.001)
    ]
    assert ranks == [2, 2, 3]
    assert measured(FeatureRank(), hidden=[0 * features]) == {"feature_rank": 0}
    # The layer's mean is 10, so units at or below 0.25 are dormant. The second layer is all zero.
    layers = [torch.tensor([[[0.0, 0.2, 0.3, 39.5]]]), torch.zeros(1, 1, 1)]
    assert measured(DormantUnits(), hidden=layers) == {"dormant_units": 0.6}


@pytest.mark.parametrize(
    "typed",
    [
        "passive=rem passive.heads=2 passive.updates=2",
        "replay.priority_exponent=1 env=minatar network=minatar_2d",
    ],
)
def test_probes_change_nothing(typed):
    plain, probed = (trained(*TINY, *typed.split(), *more) for more in ([], ["callbacks=[probes,visited]"]))
    assert all(map(same_tensors, *([each.tensors for each in pair.everyone] for pair in (plain, probed))))
    assert 0 < probed.results[-1]["feature_rank"] <= 16


def test_visited_states_are_the_passive_agents_own():
    class Speed(Probe):
        def measure(self, view):
            return {"speed": view.observations[:, 1]}

    pair = small_pair(
        env=partial(ClassicControl, "cartpole"), epsilon=Epsilon(start=0, end=0, eval=0), update_period=999
    )
    for action, learner in enumerate(pair.everyone):  # The active agent pushes left, the passive one right.
        learner.online.layers[-1].bias.data[action] = 99
    active, passive = fit(pair, iterations=1, callbacks=[Speed(), Visited(), GreedyInData()]).results[-2:]
    assert active["speed"] == passive["speed"] < -0.1 < 0.1 < passive["visited_speed"]
    assert (active["greedy_in_data"], passive["greedy_in_data"], passive["visited_argmax_disagreement"]) == (
        1,
        0,
        1,
    )
    assert passive["visited_overestimation_greedy"] == pytest.approx(99, abs=2)
    assert not [name for name in active if "visited" in name]


def test_probes_reach_the_table_tensorboard_and_the_report_and_do_not_depend_on_sharing():
    typed = *TINY, "callbacks=[probes,visited]", "optimizer.lr=0.02"
    assert run_together(placed("runs", *typed, "passive=dqn,cql", "seed=0,1")) == []
    alone = placed("alone", *typed, "passive=cql", "seed=1")
    assert run_together(alone) == []
    assert results_by_job("alone").items() < results_by_job("runs").items()
    churn = [float(row["policy_churn"]) for row in results(alone[0].folder.path, "passive")[1:]]
    assert max(churn) > 0
    assert [
        value for _, value in scalars(alone[0].folder.path / "tensorboard/passive", "probes/policy_churn")
    ] == pytest.approx(churn)
    assert analysis.load("runs").query("iteration > 0 and agent == 'passive'").visited_action_gap.gt(0).all()
    call("report", "alone")
    assert Path("alone/report/column_visited_overestimation.png").exists()


@pytest.mark.parametrize("name", ["loss", "=SUM(A1)", "../x"])
def test_a_probe_cannot_take_a_column_that_exists_or_is_not_a_plain_name(name):
    class Named(Probe):
        def measure(self, view):
            return {name: 1}

    with pytest.raises(ConfigError, match="Choose a new name"):
        fit(small_pair(), callbacks=[Named()])
