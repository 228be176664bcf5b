"""From run folders to numbers: which runs count, with which others, and what they add up to."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import EXAMPLES, TESTS
from hypothesis import given, settings
from hypothesis import strategies as st
from made_up_runs import config, start, summary, write_run, write_sweep

from tandemrl import ConfigError
from tandemrl.analysis import load
from tandemrl.analysis.findings import Findings
from tandemrl.runs.folder import RunFolder

STORED = TESTS / "data/run_format_1"


def test_the_final_figures_are_over_the_last_tenth_and_relative_performance_is_per_seed():
    write_run("runs/a", config("seed=0"), [0, *[30] * 20], [0, *[30] * 18, 6, 12])
    write_run("runs/b", config("seed=1"), [0, *[100] * 20], [0, *[0] * 18, 90, 90])
    table, notes = summary()
    row = table.loc["cartpole", "default"]
    assert (row.runs, row.steps, row.active, row.passive) == (2, 20_000, 65, 49.5)
    assert (row.relative, row.relative_low, row.relative_high) == pytest.approx((0.6, 0, 1))
    assert (row.passive_low, row.passive_high) == (0, 200)  # What CartPole allows.
    assert not notes


def test_variants_that_share_an_active_agent_are_paired_by_seed():
    overrides = "trainer.iterations=2 seed=range(5) passive.updates=2,1 optimizer.lr=0.1,0.2"
    write_sweep("runs", overrides, lambda c: 17 * c.seed + 3 * c.passive.updates + 10 * c.optimizer.lr)
    shutil.rmtree("runs/passive.updates=1,optimizer.lr=0.2,seed=0")
    table, notes = summary()
    row = table.loc["cartpole", "optimizer.lr=0.2 passive.updates=2"]
    assert row.baseline == "optimizer.lr=0.2 passive.updates=1"
    assert (row.passive_difference_low, row.passive_difference_high) == (3, 3)
    assert row.passive_high - row.passive_low > 30
    assert notes == "cartpole, optimizer.lr=0.2 passive.updates=1: missing seed 0."


def test_games_are_pooled_on_relative_and_normalised_scores_but_not_on_returns():
    overrides = "env=atari env.game=pong,breakout seed=0,1 trainer.iterations=2"
    write_sweep("runs", overrides, lambda c: 20 if c.env.game == "pong" else 60, human_normalized_score=0.1)
    row = summary()[0].loc["atari, 2 tasks", "default"]
    assert (row.relative, row.relative_low, row.passive_normalized) == pytest.approx((0.4, 0.4, 4))
    assert np.isnan(row.passive)


SETTINGS = [
    "optimizer=rmsprop",
    "optimizer.eps=0.1",
    "epsilon.end=0.1",
    "epsilon.start=0.5",
    "trainer.precision=bf16-mixed",
    "trainer.train_steps=7",
    "env.max_episode_steps=9",
    "env.reward_clip=null",
    "passive=sarsa",
    "passive.network.width=3",
    "schedule=groundhog schedule.fork_iteration=1",
]


@settings(max_examples=25)
@given(
    st.lists(st.sets(st.sampled_from(SETTINGS), max_size=3).map(sorted).map(tuple), min_size=2, max_size=4)
)
def test_runs_are_seeds_of_one_variant_exactly_if_their_settings_agree(tmp_path_factory, choices):
    root = tmp_path_factory.mktemp("runs")
    for seed, chosen in enumerate(choices):
        write_run(root / str(seed), config(f"seed={seed} {' '.join(chosen)}"), range(21), range(21))
    table = summary(root)[0]
    assert table.index.is_unique
    assert sorted(table.runs) == sorted(map(choices.count, set(choices)))


def test_an_options_own_values_and_a_tasks_own_lengths_are_not_in_the_names():
    write_sweep("runs", "env=cartpole,lunarlander optimizer=adam,rmsprop trainer.iterations=1", lambda c: 1)
    assert set(summary()[0].index.get_level_values(1)) == {"optimizer=adam", "optimizer=rmsprop"}


def test_bad_runs_are_named_and_do_not_count():
    write_run("runs/good", config("seed=0"), [0, *[100] * 20], [0, *[50] * 20])
    write_run("runs/elsewhere/copy", config("seed=0"), [0, 1], [0, 1], state="stopped")
    write_run("runs/wild", config("seed=1"), [0, *[9] * 20], [0, *[9] * 20], state="failed")
    write_run("runs/killed", config("seed=2"), [0, *[9] * 19], [0, *[9] * 19], state="running")
    for seed, (name, file) in enumerate({"idle": "results.csv", "bare": "config.yaml"}.items(), 3):
        write_run(f"runs/{name}", config(f"seed={seed}"), range(21), range(21))
        Path("runs", name, file).unlink()
    table, notes = summary()
    assert table[["runs", "left_out", "passive"]].to_numpy().tolist() == [[1, 2, 50]]
    for expected in (
        "elsewhere/copy (stopped) is left out: it has the settings and the seed of good",
        "wild is left out: failed. It broke.",
        "killed is left out: it has 19 of its group's 20 iterations (stopped)",
        "idle is left out: it has no results.csv",
        "bare is left out: it has no config.yaml",
    ):
        assert expected in notes
    with pytest.warns(UserWarning, match="wild is left out"):
        frame = load("runs")
    assert frame.groupby("run").included.all().to_dict() == {"good": True, "killed": False, "wild": False}


def test_seeds_that_are_all_under_way_are_cut_to_one_length():
    for seed, length in enumerate([10, 9, 3]):
        curve = range(length + 1)
        write_run(f"runs/{seed}", config(f"seed={seed}"), curve, curve, state="stopped")
    table, notes = summary()
    assert table[["runs", "steps", "active"]].to_numpy().tolist() == [[2, 9000, 9]]
    assert "0 is stopped, and counts up to iteration 9 of 20" in notes


@pytest.mark.parametrize(
    ("key", "values", "plain"),
    [
        ("passive.optimizer.lr", "0.0001,0.001,0.01", 0.001),
        ("passive.network.width", "4,512", 512),
        ("passive.replay_capacity", "500,50000", 50000),
        ("passive", "distillation,dqn", "dqn"),
    ],
)
def test_the_baseline_is_the_plain_tandem(key, values, plain):
    write_sweep("runs", f"{key}={values} trainer.iterations=1", lambda c: 1)
    assert set(summary()[0].baseline.dropna()) == {f"{key}={plain}"}


def test_a_name_hides_no_setting_that_was_changed():
    write_run("runs/a", config(), range(21), range(21))
    write_run("runs/b", config("passive=sarsa passive.updates=4 optimizer=rmsprop optimizer.lr=1"), [0], [0])
    assert summary()[0].index[-1][1] == "optimizer=rmsprop optimizer.lr=1.0 passive=sarsa passive.updates=4"


def test_tasks_that_fork_at_their_own_defaults_are_one_variant():
    overrides = "env=cartpole,lunarlander schedule=groundhog passive=dqn,sarsa trainer.iterations=120"
    write_sweep("runs", overrides, lambda c: 10 if c.passive.name == "dqn" else 30)
    row = summary()[0].loc["classic, 2 tasks", "passive=sarsa"]
    assert (row.pairs, row.relative_difference) == (2, pytest.approx(0.2))


def test_a_seed_that_is_being_extended_is_cut_to_the_finished_ones_and_its_later_floor_is_ignored():
    curves = [10, *[30] * 20], [10, *[20] * 20]
    write_run("runs/done", config(), *curves)
    write_run(
        "runs/more",
        config("seed=1").updated("trainer", iterations=99),
        *([*c, -90] for c in curves),
        state="stopped",
    )
    table, notes = summary()
    assert table[["runs", "steps", "relative_low", "relative_high"]].to_numpy().tolist() == [
        [2, 20_000, 0.5, 0.5]
    ]
    assert "more is stopped, and counts up to iteration 20 of 99" in notes


def test_a_late_fork_is_compared_over_the_same_iterations():
    passive = [0, *[100] * 19, 10]
    write_run("runs/plain", config(), [0, *[100] * 20], passive)
    write_run("runs/fork", config("schedule=groundhog schedule.fork_iteration=19"), [0, *[100] * 20], passive)
    table, notes = summary()
    assert table.passive_difference.dropna().tolist() == [0]
    assert "its end is from iteration 20" in notes


def test_a_task_that_has_barely_started_is_not_pooled():
    write_sweep("runs", "env=cartpole,mountaincar trainer.iterations=20", lambda c: 20)
    write_run("runs/new", config("env=acrobot"), [0], [0], state="stopped")
    table, notes = summary()
    assert table.loc["classic, 2 tasks", "default"][["relative", "left_out"]].tolist() == [0.2, 1]
    assert "task acrobot not pooled" in notes


def test_a_stale_copy_does_not_hide_that_a_run_failed():
    write_run("runs/old", config(), range(3), range(3), state="stopped")
    write_run("runs/new", config(), range(9), range(9), state="failed")
    assert summary()[0][["runs", "left_out"]].to_numpy().tolist() == [[0, 1]]


def test_variants_that_lack_seeds_are_compared_and_ranked_on_those_that_they_share():
    # Only CQL has the easy seed 3, so its share is the larger. But BCQ wins on every other seed.
    finals = {"dqn": [20, 20, 20, 20], "cql": [40, 40, 40, 100], "bcq": [44, 44, 44, 0]}
    typed = "passive=dqn,cql,bcq seed=range(4) trainer.iterations=5"
    write_sweep("runs", typed, lambda c: finals[c.passive.name][c.seed])
    RunFolder(Path("runs/passive=bcq,seed=3")).set_status(state="failed")
    table, notes = summary()
    found = table[["pairs", "gap_closed", "rank"]].dropna().droplevel("task").to_dict("index")
    assert found == {
        "passive=bcq": {"pairs": 3, "gap_closed": 24 / 80, "rank": 1},
        "passive=cql": {"pairs": 4, "gap_closed": 35 / 80, "rank": 2},
    }
    assert "cartpole: ranks are from seeds 0, 1, 2, which all variants have." in notes


def test_variants_without_a_common_seed_are_not_ranked():
    for name, seeds in {"dqn": "0,1,2,3", "cql": "0,1", "bcq": "2,3"}.items():
        write_sweep(f"runs/{name}", f"passive={name} seed={seeds} trainer.iterations=5", lambda c: 50)
    table, notes = summary()
    assert (table.gap_closed.count(), table["rank"].count()) == (2, 0)
    assert "no seed in common" in notes


@pytest.mark.parametrize(
    ("typed", "section", "key"),
    [
        ("env=gym env.id=mygym:My-v0", "env", "module_hash"),
        (f"--config-dir={EXAMPLES} env=cue", "env", "_code_"),
        (f"--config-dir={EXAMPLES} network=residual", "network", "_code_"),
        (f"--config-dir={EXAMPLES} passive=chain", "passive", "_code_"),
    ],
)
def test_runs_of_different_user_code_are_never_pooled(typed, section, key):
    Path("mygym.py").touch()
    for name, seed, code, final in (("a", 0, "aaa", 1), ("b", 1, "bbb", 100), ("c", 0, "bbb", 100)):
        edited = config(f"{typed} seed={seed} trainer.iterations=1").updated(section, **{key: code})
        write_run(f"runs/{name}", edited, [0, final], [0, final])
    found = summary()[0].droplevel("task")[["runs", "active"]].to_dict("index")
    assert found == {
        f"{section}.{key}=aaa": {"runs": 1, "active": 1},
        f"{section}.{key}=bbb": {"runs": 2, "active": 100},
    }


def test_tasks_with_a_module_each_are_one_variant():
    for name in ("one", "two"):
        Path(f"{name}.py").touch()
        own = config(f"env=gym env.id={name}:My-v0").updated("env", module_hash=name)
        write_run(f"runs/{name}", own, range(21), range(21))
    assert summary()[0].index[-1] == ("gym, 2 tasks", "default")


def test_runs_whose_code_or_libraries_changed_or_differ_are_named():
    starts = {
        "same": ("seed=0", [start()]),
        "resumed": ("seed=1", [start(), start("ed17", torch="2.14")]),
        "rival": ("seed=0 passive=cql", [start(torch="2.12", minigrid="3")]),
    }
    for name, (typed, own) in starts.items():
        write_run(f"runs/{name}", config(typed), range(21), range(21), starts=own)
    assert Findings.read(Path("runs")).sections["Code and libraries"] == [
        "Code or libraries changed (code c0de to ed17, torch 2.13 to 2.14) during run resumed.",
        "classic: runs differ in code or libraries. With code c0de, torch 2.13: run same.",
        "classic: runs differ in code or libraries. With code c0de to ed17, torch 2.13 to 2.14: run resumed.",
        "classic: runs differ in code or libraries. With code c0de, torch 2.12: run rival.",
        "cartpole, passive=dqn: its seeds differ in code or libraries, seed 0 against seed 1.",
    ]


def test_a_library_that_only_some_runs_record_is_no_difference():
    write_run("runs/a", config(), range(21), range(21))
    write_run("runs/b", config("seed=1"), range(21), range(21), starts=[start(), start(numba="1")])
    assert "Code and libraries" not in Findings.read(Path("runs")).sections


def test_the_frame_is_tidy():
    write_sweep("runs", "seed=0,1 passive.updates=1,2 trainer.iterations=3", lambda c: 10 * c.passive.updates)
    frame = load("runs")
    assert len(frame) == 4 * 4 * 2 and not frame.filled.any()
    last = frame.query("iteration == 3 and agent == 'passive'").groupby("passive.updates")
    assert last.relative_performance.mean().to_dict() == {1: 0.1, 2: 0.2}
    assert frame[frame.agent == "active"].relative_performance.isna().all()


def resaved(text, **dialect):
    with Path("run/results.csv").open("w", newline="", encoding="utf-8-sig") as file:
        csv.writer(file, **dialect).writerows(csv.reader(text.splitlines()))
    return Path("run/results.csv").read_bytes().decode()


SAME = {
    "quoted, with a byte-order mark and CRLF": lambda text: resaved(text, quoting=csv.QUOTE_ALL),
    "semicolons and decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda text: resaved(text, quoting=csv.QUOTE_ALL).replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "a title and empty rows": lambda text: f"My run,,\n\n{text},,,,,,,,,,,,,,\n  \n",
    "sorted": lambda text: "\n".join([text.splitlines()[0], *reversed(text.splitlines()[1:])]),
    "capitals": str.upper,
    "a row that is being written": lambda text: f"{text}3,120,active,1",
}
REFUSED = {
    "not its iteration x 40": lambda text: text.replace(",80,", ",8,"),
    "'#REF!' in line 2, which is not a plain number": lambda text: text.replace("10.0", "#REF!", 1),
    "both commas and points": lambda text: text.replace("10.0", '"1,000"', 1),
    "decimal mark is unclear": lambda text: text.replace(",", ";").replace(".", ",", 1),
    "there twice": lambda text: text + text.splitlines(True)[-1],
    "lacks the passive agent's row for iteration 2. Delete results.csv and repeat": lambda text: "".join(
        text.splitlines(True)[:-1]
    ),
    "lacks the column eval_return": lambda text: text.replace("eval_return", "score"),
    "no header": lambda text: "",
}


@pytest.mark.filterwarnings("ignore:.*has not learnt")
@pytest.mark.parametrize("name", [*SAME, *REFUSED])
def test_results_saved_again_read_the_same_or_name_the_cause(name):
    shutil.copytree(STORED, "run")
    expected, path = load("run"), Path("run/results.csv")
    path.write_bytes((SAME | REFUSED)[name](path.read_text()).encode())
    if name in SAME:
        pd.testing.assert_frame_equal(load("run"), expected, check_dtype=False)
    else:
        with pytest.raises(ConfigError, match=name):
            load("run")
