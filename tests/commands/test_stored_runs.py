"""Runs stored by earlier versions open, whole. Never regenerate these fixtures: migrate them."""

import json
import shutil
from pathlib import Path

import pytest
from helpers import TESTS, call, results

from tandemrl.errors import TandemError
from tandemrl.runs import FORMAT

NEXT_LOSSES = {1: [0.9826907, 0.9527659], 2: [1.4744768, 1.6102205]}


@pytest.mark.parametrize("version", NEXT_LOSSES)
def test_a_stored_run_is_listed_and_continues(version, capsys):
    shutil.copytree(TESTS / f"data/run_format_{version}", "run")
    before = results("run")
    call("status", "run")
    assert "1 finished" in capsys.readouterr().out
    typed = json.loads(Path("run/run.json").read_text())["command"].split()[1:]
    call(*typed, "trainer.iterations=3", "output_dir=run")
    after = results("run")
    assert [{key: row[key] for key in before[0]} for row in after[:-2]] == before
    # What the version that stored it went on to compute. Other processors may differ in the last bits.
    assert [float(row["loss"]) for row in after[-2:]] == pytest.approx(NEXT_LOSSES[version], rel=1e-3)


def test_a_newer_format_is_refused_by_name():
    shutil.copytree(TESTS / "data/run_format_1", "run")
    Path("run/run.json").write_text(json.dumps({"format": FORMAT + 1}))
    with pytest.raises(TandemError, match=f"format version {FORMAT + 1}.*Upgrade"):
        call("output_dir=run")
