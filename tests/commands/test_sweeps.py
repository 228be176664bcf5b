"""Sweeps through the real command, on this machine and through submitit."""

import os
import random
import signal
import time
from pathlib import Path

import psutil
import pytest
from helpers import (
    ALL_CORES,
    ENVIRONMENT,
    SHORT,
    TINY,
    call,
    command,
    placed,
    results_by_job,
    run_together,
    start,
    wait_for,
)

from tandemrl.runs.folder import find_runs

LONG = [
    *TINY,
    "network.width=192",
    "replay.batch_size=128",
    "replay.capacity=200",
    "trainer.iterations=100",
    "seed=0,1",
    "schedule=tandem,groundhog",
    "schedule.fork_iteration=40",
]
# It passes the trial before training, and fails near the end of the run.
WEARING = """
from toy_envs import Treadmill

class Wearing(Treadmill):
    def __init__(self, later):
        super().__init__()
        self.later, self.age = later, 0

    def step(self, action):
        self.age += 1
        self.fault = self.later if self.age > 250 else None
        return super().step(action)
"""


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    root = tmp_path_factory.mktemp("uninterrupted")
    for job in placed(root, *LONG):
        run_together([job])
    return results_by_job(root)


def states(root="sweep"):
    return [folder.status().state for folder in find_runs(Path(root))]


def progress():
    return sum(folder.status().step for folder in find_runs(Path("sweep")))


def wait_until_gone(processes):
    def gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(lambda: all(map(gone, processes)), 60)


def test_a_sweep_has_readable_folders_and_repeats_only_what_is_new(capsys):
    done = command("-m", *TINY, "seed=0,1,2", "optimizer=adam,rmsprop", "output_dir=sweep")
    names = sorted(path.name for path in Path("sweep").iterdir())
    assert [name[:-9] for name in names] == [
        f"optimizer={o}_seed={s}" for o in ("adam", "rmsprop") for s in range(3)
    ]
    assert all(part in done.stdout for part in ("6 jobs in sweep", "Disk: up to", "6 finished.", *names))
    Path("sweep").rename("moved")
    written = {path: path.stat().st_mtime_ns for path in Path("moved").rglob("*")}
    call("-m", *TINY, "optimizer=adam,rmsprop", "seed=2,1,0", "trainer.threads=2", "output_dir=moved")
    assert "0 to run, 6 finished" in capsys.readouterr().out
    done = command("-m", *TINY, "seed=0,1", "passive.updates=1,2", "sweep.group=false", "output_dir=moved")
    assert "4 jobs in moved: 2 to run, 2 finished" in done.stdout
    assert written == {path: path.stat().st_mtime_ns for path in written}
    call("status", "moved")
    assert capsys.readouterr().out.endswith("8 finished.\n")


def test_failures_and_crashes_spare_the_other_jobs_and_are_all_listed():
    Path("wearing.py").write_text(WEARING)
    typed = ["env._target_=wearing.Wearing", "env.later=raise,die,never", "network.width=8"]
    done = command("-m", *SHORT, *typed, "passive.optimizer.lr=0.001,1e30", "output_dir=sweep", status=1)
    assert sorted(states()) == ["diverged", *["failed"] * 4, "finished"]
    for output in (done.stdout, command("status", "sweep", status=1).stdout):
        assert [output.count(why) for why in ("the treadmill broke", "was killed", "learner diverged")] == [
            2,
            2,
            1,
        ]
    assert sum("treadmill broke" in path.read_text() for path in Path("sweep").glob("*/error.log")) == 2


def test_a_sweep_survives_ctrl_c_and_kill_9(uninterrupted, capsys):
    typed, generator = ["-m", *LONG, "checkpoint.every_seconds=0.01", "output_dir=sweep"], random.Random(0)
    for send, number in [(os.killpg, signal.SIGINT), (os.killpg, signal.SIGKILL), (os.kill, signal.SIGKILL)]:
        before, process = progress(), start(*typed, env=ENVIRONMENT if send is os.kill else ALL_CORES)
        wait_for(lambda: progress() > before + 1000)  # noqa: B023
        time.sleep(generator.uniform(0, 0.3))
        family = psutil.Process(process.pid).children(recursive=True)
        send(process.pid, number)
        output = process.communicate()[0]
        wait_until_gone(family)
        assert "Traceback" not in output
        if number == signal.SIGINT:
            assert process.returncode == 130
            assert "To continue" in output
        call("status", "sweep")
        table = capsys.readouterr().out
        assert "stopped" in table
        assert "running" not in table
    command(*typed)
    assert results_by_job("sweep") == uninterrupted


def test_submitit_jobs_outlive_their_command_and_are_requeued(uninterrupted):
    typed = [
        "-m",
        *LONG,
        "hydra/launcher=submitit_local",
        "hydra.launcher.timeout_min=30",
        "output_dir=sweep",
    ]
    process = start(*typed, stdout=None, stderr=None)
    wait_for(lambda: "running" in states())
    family = psutil.Process(process.pid).children(recursive=True)
    submitted = [each for each in family if "submitit.core._submit" in each.cmdline()]
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    for each in submitted:
        each.send_signal(signal.SIGUSR2)  # Slurm's notice of pre-emption.
    wait_for(lambda: "stopped" in states())
    wait_for(lambda: states() == ["finished"] * 4, 200)
    wait_until_gone(family)
    assert results_by_job("sweep") == uninterrupted


def test_the_slurm_preset_submits_groups_and_skips_those_still_queued(tmp_path):
    """`sbatch` and `squeue` are stand-ins that accept jobs and never start them."""
    programs = {
        "sbatch": 'cat "$1" >> submitted; echo 7_0 >> queue; echo 7_1 >> queue; echo Submitted batch job 7',
        "squeue": "cat queue",
        "srun": "",
        "sacct": "",
    }
    Path("bin").mkdir()
    for name, script in programs.items():
        Path("bin", name).write_text(f"#!/bin/sh\n{script}\n")
        Path("bin", name).chmod(0o755)
    environment = ENVIRONMENT | {"PATH": f"{tmp_path}/bin:{os.environ['PATH']}"}
    typed = [
        "-m",
        "seed=0,1",
        "passive=dqn,sarsa",
        "trainer.device=cuda",
        "hydra/launcher=slurm",
        "output_dir=sweep",
    ]
    process = start(*typed, env=environment)
    wait_for(lambda: list(Path("sweep").glob(".launches/*/.submitit/7_1/*.pkl")))
    process.send_signal(signal.SIGINT)
    assert "4 queued." in process.communicate()[0]
    script = Path("submitted").read_text()
    assert all(
        f"#SBATCH --{part}" in script for part in ("array=0-1", "gpus-per-node=1", "time=1440", "signal=USR2")
    )
    assert "0 to run, 4 queued" in command(*typed, env=environment).stdout
    assert Path("submitted").read_text() == script
    Path("queue").write_text("7_1\n")
    assert "2 pending, 2 queued." in command("status", "sweep", env=environment).stdout
