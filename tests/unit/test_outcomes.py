"""What the report makes of agents that diverge, explode, collapse or never learn."""

from pathlib import Path

import numpy as np
import pytest
from made_up_runs import config, start, summary, write_run
from matplotlib.text import Text

from tandemrl.analysis import load
from tandemrl.analysis.curves import over_time
from tandemrl.analysis.findings import Findings
from tandemrl.analysis.learning import levels

LEARNS = [10, 50, 110, 110, 110]


def run(name, typed, active=LEARNS, passive=LEARNS, diverged=None, **options):
    """Four iterations of 1,000 steps. `diverged` is an agent and a step."""
    if diverged:
        options = {"state": "diverged", "faults": {(diverged[0], "diverged"): diverged[1]}} | options
    write_run(f"runs/{name}", config(f"trainer.iterations=4 {typed}"), active, passive, **options)


def frame():
    with pytest.warns(UserWarning):
        return load("runs")


def test_a_diverged_learner_scores_the_tasks_lowest_return_and_is_ranked():
    for seed in range(3):
        run(f"dqn{seed}", f"seed={seed}", passive=[10, 4, 60, 60, 60])
        run(f"bcq{seed}", f"seed={seed} passive=bcq", passive=[10, 70, 70, 70, 70])
    run("cql0", "seed=0 passive=cql")
    for seed in (1, 2):
        run(
            f"cql{seed}",
            f"seed={seed} passive=cql",
            passive=[10, 50, None, None, None],
            diverged=("passive", 1500),
        )
    table, notes = summary()
    row = table.loc["cartpole", "passive=cql"]
    assert (row.runs, row.left_out, row.diverged, row.diverged_from) == (3, 0, 2, 1500)
    assert (row.active, row.passive) == pytest.approx((110, (110 + 4 + 4) / 3))
    assert (row.relative, row.collapsed) == pytest.approx((1 / 3, 2 / 3))
    assert (row.pairs, row.gap_closed) == (3, pytest.approx((118 / 3 - 60) / 50))
    assert table["rank"].dropna().droplevel("task").to_dict() == {"passive=bcq": 1, "passive=cql": 2}
    assert notes == (
        "cartpole, passive=cql: the passive learner diverged on seeds 1 (step 1,500), 2 (step 1,500). "
        "From then on it scores 4, the lowest return of any agent on this task."
    )
    rows = frame().query("run == 'cql1' and agent == 'passive'")
    assert rows.eval_return.tolist() == [10, 50, 4, 4, 4] and rows.included.all()
    assert rows.filled.tolist() == [False, False, True, True, True]
    np.testing.assert_equal(rows.relative_performance.to_numpy(), [np.nan, 1, 0, 0, 0])


@pytest.mark.parametrize("other", [{"active": [10, 51, 110, 110, 110]}, {"loss": 2}])
def test_a_seed_whose_active_agents_differ_is_not_paired(other):
    for seed in range(4):
        run(f"dqn{seed}", f"seed={seed}", passive=[10, *[60] * 4], loss=1)
        options = {"loss": 1} | ({} if seed else other)
        run(f"cql{seed}", f"seed={seed} passive=cql", passive=[10, *[70 if seed else 20] * 4], **options)
    table, notes = summary()
    row = table.loc["cartpole", "passive=cql"]
    assert (row.runs, row.pairs, row.passive_difference, row.gap_closed) == (4, 3, 10, 0.2)
    assert "passive=cql: not compared with passive=dqn on seed 0, where their active agents differ" in notes
    name, figure = next(over_time(Findings.read(Path("runs")).suites[0], smooth=None))
    assert name == "returns" and "active of passive=cql" in {t.get_text() for t in figure.findobj(Text)}


@pytest.mark.parametrize(("code", "active"), [("c0de", 110), ("ed17", np.nan)])
def test_a_run_of_other_code_fills_in_no_active_returns(code, active):
    run("dqn", "", starts=[start(code)])
    run("cql", "passive=cql", [10], [10], diverged=("passive", 500))
    np.testing.assert_equal(summary()[0].loc["cartpole", "passive=cql"].active, active)


def test_the_lowest_return_comes_from_runs_that_are_scored_alike():
    typed = "env=mountaincar env.max_episode_steps"
    run("long", f"{typed}=600", [-600] * 5, [-600] * 5)
    run("clipped", f"{typed}=200 env.reward_clip=0.5", [-190] * 5, [-200] * 5)
    run("short", f"{typed}=200", [-190] * 5, [-150, *[None] * 4], diverged=("passive", 5))
    assert summary()[0].query("diverged > 0").passive.tolist() == [-200]


def test_after_the_active_learner_diverges_both_score_the_lowest_return_and_nothing_is_relative_to_it():
    for seed in (0, 1):
        run(seed, f"seed={seed}", passive=[10, 10, 60, 60, 60], human_normalized_score=0.1)
    run(2, "seed=2", [10, 50], [7, 50], diverged=("active", 1999), human_normalized_score=0.1)
    (row,) = summary()[0].itertuples()
    assert (row.runs, row.steps, row.diverged, row.not_learnt) == (3, 4000, 1, 1)
    assert (row.active, row.passive, row.passive_normalized) == pytest.approx((227 / 3, 127 / 3, 12.7 / 3))
    assert row.relative == 0.5  # The formula would give the diverged seed 1.
    last = frame().query("seed == 2 and iteration == 4")
    assert (
        last[["step", "eval_return", "filled", "included"]].to_numpy().tolist() == [[4000, 7, True, True]] * 2
    )


def test_a_group_that_diverged_before_its_fork_on_every_seed_has_its_planned_length():
    run(0, "schedule=groundhog schedule.fork_iteration=3", [10, 50], [0, 0], diverged=("active", 1500))
    assert summary()[0][["runs", "steps", "active", "passive"]].to_numpy().tolist() == [[1, 4000, 10, 10]]
    assert frame().query("agent == 'passive'").iteration.tolist() == [3, 4]


def test_a_divergence_after_the_groups_end_does_not_count():
    run(0, "seed=0")
    run(1, "seed=1 trainer.iterations=9", [*LEARNS, 110], [*LEARNS, 110], diverged=("active", 5500))
    assert summary()[0][["runs", "diverged", "passive"]].to_numpy().tolist() == [[2, 0, 110]]


def test_a_diverged_run_counts_although_it_is_behind_the_others():
    run(0, "seed=0")
    run(1, "seed=1", [10, 50, 90], [10, 50, None], diverged=("passive", 1500), state="stopped")
    assert summary()[0][["runs", "diverged", "passive"]].to_numpy().tolist() == [[2, 1, 60]]


@pytest.mark.parametrize(
    ("sibling", "active"),
    [([10, 50, 70, 70, 70], 90), ([10, 51, 70, 70, 70], 110)],
    ids=["the same active agent", "one that another machine trained"],
)
def test_a_job_that_stopped_at_its_passive_learners_divergence_takes_its_active_agent_from_a_sibling(
    sibling, active
):
    run("sibling", "seed=1", sibling)
    run("whole", "seed=0 passive=cql")
    run("stopped", "seed=1 passive=cql", [10, 50], [10, 50], diverged=("passive", 1500))
    table, notes = summary()
    row = table.loc["cartpole", "passive=cql"]
    assert (row.active, row.passive, row.relative, row.collapsed) == (active, 60, 0.5, 0.5)
    assert ("on seed 1, the active agent's end is unknown" in notes) == (active == 110)


def test_an_exploded_learner_is_counted_and_keeps_its_own_returns():
    run(0, "seed=0", faults={("passive", "exploded"): 3100, ("active", "exploded"): 2200})
    run(1, "seed=1")
    table, notes = summary()
    assert table[["exploded", "exploded_from", "diverged", "passive"]].to_numpy().tolist() == [
        [1, 2200, 0, 110]
    ]
    assert "the active learner exploded on seed 0 (from step 2,200)" in notes
    assert "the passive learner exploded on seed 0 (from step 3,100)" in notes


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_diagnostics_that_are_not_finite_do_not_cost_a_run_its_place(value):
    run(0, "seed=0", overestimation=value)
    assert summary()[0][["runs", "passive"]].to_numpy().tolist() == [[1, 110]]


def test_the_level_that_counts_as_learnt_is_above_noise_and_a_tenth_of_the_way():
    # The median start is 10. The second halves fall by 30 once in six changes: 10 + 4 * 5.
    noisy = np.array([[8, -900, 80, 50, 90], [10, 20, 40, 50, 60], [150, 20, 40, 40, 40.0]])
    assert levels(noisy, best=np.inf) == (10, 30)
    assert levels(noisy.clip(0), best=510) == (10, 60)
    # A lucky start counts as a tenth of the way from the worst return to the best.
    assert levels(np.array([[200, 10, 50, 200.0]]), best=210) == (30, 48)
    assert levels(np.full((1, 5), -600.0), best=np.inf) == (-600, -540)


@pytest.mark.parametrize(
    ("typed", "active", "learnt"),
    [
        ("env=mountaincar", [-600] * 11, False),
        ("env=mountaincar", [*[-600] * 10, -590], False),
        ("env=mountaincar", [*[-600] * 10, -200], True),
        ("env=cartpole", [9.3, 9.4, 9.3, 9.5, 10, 12, 14, 17, 19, 21, 22], False),
        ("env=cartpole", [9, 9, 30, 90, 200, 200, 120, 200, 150, 200, 170], True),
        ("env=cartpole", [200, 9, 30, 90, 200, 200, 120, 200, 150, 200, 170], True),
        ("env=cartpole", [9, 9, 30, 90, 200, 200, 200, 200, 9, 9, 9], False),
        ("env=lunarlander", [-300, -500, -200, -450, -250, -150, -400, -200, -420, -300, -180], False),
        ("env=minatar", [0] * 11, False),
        ("env=minatar", [0, 0, 0.1, 0, 0, 0, 0.1, 0, 0.1, 0, 0.1], False),
        ("env=minatar", [0, 0, 1, 0, 1, 1, 1, 0, 1, 1, 1], True),
        ("env=lunarlander", [-200, -20_000, -200, -20_000, -200, -13, -13, -15, -13, -13, -13], True),
    ],
)
def test_relative_performance_has_a_value_only_if_the_active_agent_has_learnt(typed, active, learnt):
    run(0, f"{typed} trainer.iterations=10", active, active)
    table, notes = summary()
    assert table.not_learnt.item() == (not learnt)
    np.testing.assert_equal(table[["relative", "collapsed"]].to_numpy()[0], [1, 0] if learnt else np.nan)
    assert ("has not learnt on seed 0, so relative performance has no value" in notes) == (not learnt)


def test_noise_alone_seldom_counts_as_learning():
    groups = np.random.default_rng(0).normal(size=(300, 3, 21))
    passed = [np.sum(each[:, -2:].mean(1) > levels(each, best=np.inf).learnt) > 1 for each in groups]
    assert np.mean(passed) < 0.03


@pytest.mark.parametrize(("unlearnt", "relative"), [(1, 0.5), (2, np.nan)])
def test_seeds_that_have_not_learnt_are_counted_and_named_and_a_lucky_minority_gives_no_value(
    unlearnt, relative
):
    for seed in range(3):
        curves = ([10] * 5, [10] * 5) if seed < unlearnt else (LEARNS, [10, 30, 60, 60, 60])
        run(seed, f"seed={seed}", *curves)
    table, notes = summary()
    np.testing.assert_equal(table[["runs", "not_learnt", "relative"]].to_numpy()[0], [3, unlearnt, relative])
    assert "Untrained it scores 10, and must end above 29." in notes
    np.testing.assert_equal(frame().query("iteration == 4").relative_performance.mean(), relative)


def test_an_evaluation_that_both_agents_fail_is_no_success_of_the_passive_one():
    run(0, "env=minatar trainer.iterations=40", [0, *[1] * 38, 0, 1], [0] * 41)
    assert summary()[0].relative.item() == 0


def test_a_task_that_is_not_learnt_is_named_where_tasks_are_pooled():
    run("learnt", "env=cartpole", passive=[10, 30, 60, 60, 60])
    run("flat", "env=mountaincar", [-600] * 5, [-600] * 5)
    table, notes = summary()
    assert table.loc["classic, 2 tasks", "default"][["relative", "not_learnt"]].tolist() == [0.5, 1]
    assert "pooled relative performance omits task mountaincar" in notes


def test_a_passive_agent_has_collapsed_below_a_tenth_of_the_active_agents_gain_also_after_a_fork():
    for seed, final in enumerate([19, 21, 110]):
        typed = f"seed={seed} schedule=fork_fixed_policy schedule.fork_iteration=2"
        run(seed, typed, passive=[None, None, 110, 110, final])
    (row,) = summary()[0].itertuples()
    assert (row.collapsed, row.collapsed_low, row.collapsed_high) == pytest.approx(
        (1 / 3, 0.0084, 0.9057), abs=1e-4
    )
