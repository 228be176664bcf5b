"""Folders that are moved, deleted or mixed up while runs use them, and refusals that must change nothing."""

import shlex
import shutil
import signal
from pathlib import Path

import pytest
from helpers import (
    ENVIRONMENT,
    TESTS,
    TINY,
    call,
    command,
    contents,
    placed,
    results,
    results_by_job,
    run_together,
    start,
    wait_for,
)

from tandemrl import trainer
from tandemrl.errors import TandemError
from tandemrl.runs.folder import RunFolder, find_runs
from tandemrl.runs.store import Store

# Runs a shell command once iteration 1 has been evaluated.
MEDDLER = """
import os
from tandemrl import Callback

class Meddle(Callback):
    def on_results(self, trainer, pair, rows):
        if rows[0]["iteration"] == 1:
            assert os.system(os.environ["MEDDLE"]) == 0

    def on_fit_end(self, trainer, pair):
        (self.run_folder / "mine.txt").touch()
"""


@pytest.fixture
def meddling(monkeypatch):
    """Overrides for a run during which a shell command is run."""
    Path("mine/callbacks").mkdir(parents=True)
    Path("mine/meddler.py").write_text(MEDDLER)
    Path("mine/callbacks/meddle.yaml").write_text("meddle:\n  _target_: meddler.Meddle\n")

    monkeypatch.setenv("PYTHONPATH", ENVIRONMENT["PYTHONPATH"])  # For a sweep's workers.

    def overrides(action):
        monkeypatch.setenv("MEDDLE", action)
        return ["--config-dir=mine", "callbacks=meddle", *TINY]

    return overrides


def test_a_moved_run_goes_on_where_it_lies_and_leaves_its_old_name_alone(meddling, capsys, caplog):
    call(*TINY, "output_dir=whole")
    call(*TINY, "seed=7", "output_dir=other")
    other = contents("other")
    call(*meddling("mkdir far && mv run far/moved && mv other run"), "output_dir=run")
    assert f"run has been moved to {Path('far/moved').resolve()}" in caplog.text
    assert "far/moved/results.csv" in capsys.readouterr().out
    assert results("far/moved") == results("whole")
    assert RunFolder(Path("far/moved")).status().state == "finished"
    assert Path("far/moved/mine.txt").exists()
    assert contents("run") == other


@pytest.mark.parametrize(
    "action", ["rm -r run && cp -r other run", "rm -r run/* run/.lock && cp -r other/. run"]
)
def test_a_deleted_run_stops_and_spares_the_run_that_took_its_name(meddling, action):
    call(*TINY, "seed=7", "output_dir=other")
    with pytest.raises(TandemError, match=r"^run was deleted[^\n]*$"):
        call(*meddling(action), "output_dir=run")
    assert contents("run") == contents("other")


@pytest.mark.parametrize(("action", "left"), [("rm -r run", None), ("rm -r run/*", [".lock"])])
def test_a_deleted_run_is_not_made_again_in_part(meddling, action, left):
    with pytest.raises(TandemError, match="run was deleted"):
        call(*meddling(action), "output_dir=run")
    assert ([path.name for path in Path("run").iterdir()] if Path("run").exists() else None) == left


def test_files_that_are_deleted_during_training_are_written_again(meddling, monkeypatch):
    monkeypatch.setattr(trainer, "PROGRESS_SECONDS", 0)
    call(*TINY, "trainer.iterations=4", "output_dir=whole")
    typed = meddling("rm -r run/checkpoint run/results.csv run/tensorboard")
    call(*typed, "trainer.iterations=2", "checkpoint.every_seconds=0.01", "output_dir=run")
    assert list(Path("run/tensorboard/passive").iterdir())
    call(*typed, "trainer.iterations=4", "output_dir=run")
    assert results("run") == results("whole")


def test_a_suspended_run_that_wakes_leaves_its_successor_alone():
    process = start(*TINY, "trainer.iterations=100000", "output_dir=run")
    wait_for(lambda: RunFolder(Path("run")).status().step)
    process.send_signal(signal.SIGSTOP)
    Path("run").rename("first")
    call(*TINY, "seed=7", "output_dir=run")
    before = contents("run")
    process.send_signal(signal.SIGHUP)
    process.send_signal(signal.SIGCONT)
    output = process.communicate()[0]
    assert contents("run") == before
    assert shlex.split(output.splitlines()[-1])[-1] == f"output_dir={Path('first').resolve()}"
    assert Store.of(RunFolder(Path("first"))).manifest().step == RunFolder(Path("first")).status().step > 0


def test_a_job_that_loses_its_folder_spares_those_that_share_its_process(meddling):
    typed = [*meddling("rm -rf sweep/passive=sarsa*"), "passive=dqn,sarsa"]
    errors = run_together(chosen := placed("sweep", *typed))
    call(*TINY, "output_dir=whole")
    assert ["was deleted" in str(error) for error in errors] == [True]
    assert results(chosen[0].folder.path) == results("whole")
    assert not chosen[1].folder.path.exists()


def test_a_moved_sweep_goes_on_where_it_lies(meddling, capsys):
    typed = ["optimizer.lr=0.001,0.002", "hydra.launcher.n_jobs=1"]
    call("-m", *meddling("test -d moved || (mv sweep moved && mkdir sweep)"), *typed, "output_dir=sweep")
    assert [folder.status().state for folder in find_runs(Path("moved"))] == ["finished"] * 2
    assert not any(Path("sweep").iterdir())
    assert f"report {Path('moved').resolve()}" in capsys.readouterr().out
    assert len(results_by_job("moved")) == len(list(Path("moved").iterdir())) == 2


def test_a_deleted_sweep_stops(meddling):
    typed = ["optimizer.lr=0.001,0.002", "hydra.launcher.n_jobs=1"]
    with pytest.raises(TandemError, match="sweep was deleted"):
        call("-m", *meddling("rm -r sweep && mkdir sweep"), *typed, "output_dir=sweep")
    assert not any(Path("sweep").iterdir())


def take_checkpoint(source):
    shutil.rmtree("run/checkpoint")
    shutil.copytree(Path(source, "checkpoint"), "run/checkpoint")


@pytest.mark.parametrize("how", ["copied", "config edited", "copied from an old run"])
def test_a_checkpoint_loads_into_no_other_job(how):
    call(*TINY, f"seed={0 if how == 'config edited' else 7}", "output_dir=run")
    if how == "copied":
        call(*TINY, "output_dir=other")
        take_checkpoint("other")
    elif how == "config edited":
        Path("run/config.yaml").write_text(Path("run/config.yaml").read_text().replace("seed: 0", "seed: 7"))
    else:
        take_checkpoint(TESTS / "data/run_format_1")
    before = contents("run")
    reason = "older than this run" if "old" in how else r"seed=7 \(stored: 0\)"
    fork = ["schedule=groundhog", "schedule.fork_from=run", "output_dir=fork"]
    longer = [*TINY, "seed=7", "trainer.iterations=5"]
    for arguments in ([*longer, "output_dir=run"], ["evaluate", "run"], [*longer, *fork]):
        with pytest.raises(TandemError, match=f"run/checkpoint belongs to another job.*{reason}"):
            call(*arguments)
    assert contents("run") == before


def test_a_checkpoint_from_a_copy_of_the_same_job_is_accepted():
    call(*TINY, "trainer.iterations=2", "output_dir=copy")
    call(*TINY, "trainer.iterations=1", "output_dir=run")
    take_checkpoint("copy")
    for name in ("run", "copy"):
        call(*TINY, f"output_dir={name}")
    assert results("run") == results("copy")


def damage(folder, what):
    if what == "replay":
        next(Path(folder).glob("checkpoint/replay-*")).write_bytes(b"other")
        return
    shutil.rmtree(Path(folder, "checkpoint"))
    if what == "checkpoint and status":
        Path(folder, "status.json").unlink()


@pytest.mark.parametrize("what", ["checkpoint", "checkpoint and status", "replay"])
def test_a_refused_extension_changes_nothing(what):
    call(*TINY, "output_dir=run")
    damage("run", what)
    before = contents("run")
    with pytest.raises(TandemError, match="Nothing has been changed"):
        call(*TINY, "trainer.iterations=4", "output_dir=run")
    assert contents("run") == before


def test_a_sweep_leaves_refused_jobs_as_they_are_and_runs_the_others():
    typed = [*TINY, "optimizer.lr=0.001,0.002,0.003"]
    chosen = placed("sweep", *typed)
    for job, what in zip(chosen, ("checkpoint", "replay", None), strict=True):
        run_together([job])
        if what:
            damage(job.folder.path, what)
    before = [contents(job.folder.path) for job in chosen[:2]]
    done = command("-m", *typed, "trainer.iterations=4", "output_dir=sweep", status=1)
    assert done.stdout.count("Nothing has been changed") == 2
    assert [contents(job.folder.path) for job in chosen[:2]] == before
    assert [(job.folder.status().state, job.folder.status().step) for job in chosen] == [
        ("finished", 270),
        ("finished", 270),
        ("finished", 360),
    ]


def test_a_damaged_source_is_refused_before_the_fork_gets_a_folder():
    call(*TINY, "trainer.iterations=1", "output_dir=source")
    damage("source", "replay")
    with pytest.raises(TandemError, match=r"source/checkpoint/replay.*checksum"):
        call(*TINY, "schedule=groundhog", "schedule.fork_from=source", "output_dir=fork")
    assert not Path("fork").exists()


def test_the_remedy_for_a_deleted_row_works():
    call(*TINY, "output_dir=run")
    table, record = Path("run/results.csv"), Path("run/run.json").read_bytes()
    whole = table.read_text()
    table.write_text("".join(line for index, line in enumerate(whole.splitlines(True)) if index != 3))
    with pytest.raises(TandemError, match=r"Delete results\.csv"):
        call("report", "run")
    table.unlink()
    call(*TINY, "checkpoint.every_seconds=5", "output_dir=run")
    assert table.read_text() == whole
    assert Path("run/run.json").read_bytes() == record


def test_a_status_with_returns_that_are_not_finite_reads_back():
    folder = RunFolder(Path())
    folder.set_status(step=5, returns={"active": float("-inf")})
    assert (folder.status().step, folder.status().returns) == (5, {"active": float("-inf")})
