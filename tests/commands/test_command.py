"""What a user sees of one run."""

import csv
import json
import os
import pty
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from helpers import ENVIRONMENT, EXAMPLES, SHORT, TESTS, TINY, call, command, jobs, results, scalars, start
from tensorboard.backend.event_processing.data_provider import MultiplexerDataProvider
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer
from tensorboard.context import RequestContext
from tensorboard.plugins.base_plugin import TBContext
from tensorboard.plugins.hparams import api_pb2, backend_context, list_session_groups, metadata

from tandemrl import analysis


def test_a_run_leaves_its_record_and_says_where():
    done = command(*TINY, "seed=3")
    (folder,) = Path("outputs").iterdir()
    assert list(Path().iterdir()) == [Path("outputs")]
    assert f"tensorboard --logdir {folder}" in done.stdout
    assert re.search(
        r"100%, 270/270, .*steps/s, .* left, active [\d.]+, passive [\d.]+, iteration 3/3\n", done.stderr
    )
    assert "\r" not in done.stderr
    with (folder / "results.csv").open() as file:
        columns = next(csv.reader(file))
    assert columns[:7] == ["iteration", "step", "agent", "eval_return", "eval_episodes", "loss", "mean_q"]
    assert yaml.safe_load((folder / "config.yaml").read_text())["seed"] == 3
    record = json.loads((folder / "run.json").read_text())
    assert record["plan"] == {"device": "cpu", "threads": 1, "precision": "32"}
    assert {"torch", "tandemrl", "numba"} <= record["versions"].keys()
    assert record["hardware"]["processor"]


def test_a_terminal_gets_a_bar():
    ours, theirs = pty.openpty()
    # The bar appears only after a second, which the run must outlast.
    process, shown = start(*TINY, "trainer.iterations=300", "passive.own_data=0.1", stdout=theirs), b""
    os.close(theirs)
    with suppress(OSError):
        while data := os.read(ours, 4096):
            shown += data
    assert process.wait() == 0
    assert re.search(r"\r100%\|.*\|.* left, active .*passive", shown.decode())


def test_tensorboard_mirrors_the_results_with_a_layout_and_hyperparameters():
    call(*TINY, "output_dir=run")
    for agent, tag, column in [
        ("active", "eval_return", "eval_return"),
        ("passive", "eval_return", "eval_return"),
        ("active", "epsilon", "epsilon"),
        ("active", "eval_cut_episodes", "eval_cut_episodes"),
        ("passive", "diagnostics/overestimation", "overestimation"),
    ]:
        rows = [row for row in results("run", agent) if row[column]]
        expected = [(int(row["step"]), pytest.approx(float(row[column]))) for row in rows]
        assert scalars(f"run/tensorboard/{agent}", tag) == expected != []
    events = EventAccumulator("run/tensorboard").Reload()
    assert "custom_scalars__config__" in events.Tags()["tensors"]
    (content,) = events.PluginTagToContent("hparams").values()
    assert metadata.parse_session_start_info_plugin_data(content).hparams["network.width"].number_value == 16


def test_runs_with_the_same_name_are_two_rows_of_hparams():
    for parent in "ab":
        call(*TINY, "trainer.iterations=1", f"output_dir={parent}/run")
    events = EventMultiplexer().AddRunsFromDirectory(".").Reload()
    backend = backend_context.Context(TBContext(data_provider=MultiplexerDataProvider(events, ".")))
    request = api_pb2.ListSessionGroupsRequest(slice_size=9, allowed_statuses=api_pb2.Status.values())
    groups = list_session_groups.Handler(RequestContext(), backend, "", request).run().session_groups
    assert [group.name for group in groups] == ["a/run/tensorboard", "b/run/tensorboard"]


def test_atari_scores_are_human_normalised():
    call(
        *SHORT,
        "env=atari",
        "env.game=pong",
        "trainer.iterations=1",
        "trainer.train_steps=4",
        "output_dir=run",
    )
    row = results("run")[-1]
    assert float(row["human_normalized_score"]) == pytest.approx((float(row["eval_return"]) + 20.7) / 35.3)


def test_help_is_about_this_product():
    text = command("--help").stdout
    assert all(part in text for part in ("passive one", "tandemrl status DIR", "fork_fixed_policy"))


def test_a_stored_config_runs_again():
    call(*TINY, "passive=sarsa", "output_dir=first")
    call("--config-path", "first", "output_dir=second")
    assert results("second") == results("first")


def test_the_python_example_in_the_manual_runs():
    code = re.search(r"```python\n(.*?)```", (TESTS.parent / "docs/python.md").read_text(), re.S)[1]
    code = code.replace("iterations=20", "iterations=1")
    subprocess.run([sys.executable, "-c", code], check=True)
    assert [len(results(table.parent)) for table in Path().rglob("results.csv")] == [4, 4]


def test_the_wheel_finds_its_configs_outside_the_checkout(tmp_path):
    install = [
        "pip",
        "install",
        "--quiet",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--target",
        "site",
    ]
    subprocess.run([sys.executable, "-m", *install, str(TESTS.parent)], check=True, capture_output=True)
    environment = ENVIRONMENT | {"PYTHONPATH": str(tmp_path / "site")}
    assert f"{tmp_path}/site/tandemrl/conf" in command("--info", "searchpath", env=environment).stdout
    shutil.copytree(EXAMPLES, "mine")
    own = (
        "env=cue env.delay=3 network=residual optimizer=signum callbacks=weight_norm seed=0 passive=dqn,chain"
    )
    remedies = ["experiment=remedies", "seed=0"]
    assert len(jobs("--config-dir=mine", *remedies)) == len(jobs(*remedies)) + 2
    command(
        "--config-dir", "mine", "experiment=remedies", *TINY, *own.split(), "output_dir=runs", env=environment
    )
    frame = analysis.load("runs")
    assert (set(frame.task), set(frame.variant)) == ({"cue"}, {"passive=dqn", "passive=chain"})
    assert frame.query("iteration > 0").weight_norm.gt(0).sum() == 2 * 2 * 3
