"""Run folders as they are found in practice: copied, partly deleted, or in use."""

import shutil
from pathlib import Path

import pytest
from helpers import TINY, call, command, placed, results, run_together

from tandemrl.errors import TandemError
from tandemrl.runs.folder import RunFolder, find_runs
from tandemrl.sweep.grouping import Entry, make_tasks
from tandemrl.sweep.resources import Resources, check

FORK = [*TINY, "trainer.iterations=7", "schedule=fork_fixed_policy", "schedule.fork_from=source"]


def test_a_backup_beside_a_job_is_left_alone():
    (job,) = placed("sweep", *TINY)
    run_together([job])
    shutil.copytree(job.folder.path, f"{job.folder.path}.backup")
    assert placed("sweep", *TINY, "trainer.iterations=4")[0].folder.path == job.folder.path
    job.folder.path.rename("sweep/renamed")
    with pytest.raises(TandemError, match=r"renamed and .*backup hold the same job"):
        placed("sweep", *TINY)


def test_a_damaged_job_that_is_not_asked_for_stops_nothing(caplog):
    (placed("sweep", *TINY, "seed=1")[0].folder.path / "run.json").write_text("")
    assert run_together(placed("sweep", *TINY, "seed=0")) == []
    assert "run.json is damaged" in caplog.text


def test_a_file_error_in_one_folder_spares_the_jobs_that_share_its_process():
    chosen = placed("sweep", *TINY, "passive=dqn,sarsa")
    (chosen[1].folder.path / "tensorboard").touch()
    run_together(chosen)
    assert [job.folder.status().state for job in chosen] == ["finished", "failed"]


def test_a_run_whose_extension_failed_under_an_earlier_version_is_finished_again():
    call(*TINY, "output_dir=run")
    RunFolder(Path("run")).set_status(state="failed", total_steps=360, note="The checkpoint is damaged.")
    call(*TINY, "output_dir=run")
    status = RunFolder(Path("run")).status()
    assert (status.state, status.total_steps, status.note) == ("finished", 270, "")


@pytest.mark.parametrize("lost", ["status.json", "results.csv"])
def test_a_lost_file_is_made_again_and_a_dropped_replay_stays_dropped(lost):
    call(*TINY, "checkpoint.keep_replay=false", "output_dir=run")
    before = results("run")
    Path("run", lost).unlink()
    call(*TINY, "output_dir=run")
    assert results("run") == before
    with pytest.raises(TandemError, match="replay was dropped"):
        call(*TINY, "trainer.iterations=4", "output_dir=run")


def test_a_sweep_that_skips_a_busy_job_says_so_and_fails():
    (job,) = placed("sweep", *TINY)
    with job.folder.lock():
        done = command("-m", *TINY, "output_dir=sweep", status=1)
    assert f"another process is writing there: {job.folder.path.name}" in done.stdout


def test_a_new_variant_shares_with_a_job_that_has_already_run():
    run_together(placed("sweep", *TINY))
    chosen = placed("sweep", *TINY, "trainer.device=auto", "trainer.iterations=4", "passive=dqn,sarsa")
    machine = Resources.local()._replace(gpus=0, requested=True)
    needs = check([job.config for job in chosen], machine)
    assert len(make_tasks(list(map(Entry, chosen, needs)), machine)) == 1


def test_variants_added_later_fork_where_the_first_did():
    call(*TINY, "output_dir=source")
    with RunFolder(Path("source")).lock():  # As if it were still training.
        call(*FORK, "output_dir=sweep/first")
    call(*TINY, "trainer.iterations=5", "output_dir=source")
    with pytest.raises(TandemError, match=r"past schedule\.fork_iteration=3"):
        call("-m", *FORK, "passive=dqn,sarsa", "schedule.fork_from=source/", "output_dir=sweep")
    assert len(find_runs(Path("sweep"))) == 1


def test_a_presets_fork_iteration_holds_when_forking_from_a_run():
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/late.yaml").write_text("# @package _global_\nschedule:\n  fork_iteration: 5\n")
    call(*TINY, "output_dir=source")
    call("--config-dir=mine", "experiment=late", *FORK, "output_dir=run")
    assert results("run", "passive")[0]["iteration"] == "5"
