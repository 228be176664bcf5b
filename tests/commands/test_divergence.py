"""What the command does with a learner that explodes or diverges."""

from pathlib import Path

import pytest
from helpers import TINY, call, command, contents, results, scalars

from tandemrl import DivergenceError
from tandemrl.runs.folder import RunFolder

DIVERGING = [*TINY, "passive.optimizer.lr=1e30"]


def test_a_job_whose_passive_learner_diverges_is_complete_and_says_so(capsys):
    call(*TINY, "trainer.iterations=4", "output_dir=healthy")
    call(*DIVERGING, "output_dir=run")
    status = RunFolder(Path("run")).status()
    step = int(results("run", "passive")[-1]["diverged_step"])
    assert (status.state, status.diverged, status.step) == ("diverged", {"passive": step}, 270)
    assert scalars("run/tensorboard/passive", "faults/diverged_step")[-1] == (270, step)
    before = contents("run")
    call(*DIVERGING, "output_dir=run")
    call("status", "run")
    assert capsys.readouterr().out.count(f"The passive learner diverged at step {step}") == 3
    assert contents("run") == before
    call(*DIVERGING, "trainer.iterations=4", "output_dir=run")
    assert results("run", "active") == results("healthy", "active")
    assert RunFolder(Path("run")).status().diverged == {"passive": step}


def test_a_sweep_with_a_diverged_passive_learner_succeeds_and_is_not_repeated(capsys):
    typed = ["-m", *TINY, "passive.optimizer.lr=0.001,1e30", "output_dir=sweep"]
    assert "1 finished, 1 diverged." in command(*typed).stdout
    call(*typed)
    assert "0 to run, 2 finished" in capsys.readouterr().out


def test_a_job_whose_active_learner_diverges_ends_there():
    with pytest.raises(DivergenceError) as raised:
        call(*TINY, "active.optimizer.lr=1e30", "output_dir=run")
    status = RunFolder(Path("run")).status()
    assert (status.state, status.diverged, status.failed) == ("diverged", {"active": raised.value.step}, True)
    assert results("run")[-1]["iteration"] == "0"
    assert "The active learner diverged" in command("status", "run", status=1).stdout


def test_an_exploded_learner_is_named_at_the_end_and_in_the_status(capsys):
    call(*TINY, "passive.optimizer.lr=1000", "output_dir=run")
    call("status", "run")
    step = results("run", "passive")[-1]["exploded_step"]
    assert capsys.readouterr().out.count(f"The passive learner exploded at step {step}.") == 2
    assert RunFolder(Path("run")).status().state == "finished"


def test_a_diverged_learner_is_not_evaluated(capsys):
    call(*DIVERGING, "output_dir=run")
    capsys.readouterr()
    call("evaluate", "run", "--episodes=1")
    active, passive = capsys.readouterr().out.splitlines()[1:]
    assert "mean" in active
    assert passive.startswith("passive diverged at step")
