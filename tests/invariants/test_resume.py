"""A run that is interrupted, moved, extended or forked gives the results of one that was not."""

import json
import os
import random
import resource
import shlex
import shutil
import signal
import time
from pathlib import Path

import pytest
import torch
from helpers import (
    TINY,
    call,
    command,
    contents,
    in_parts,
    placed,
    results,
    run_together,
    scalars,
    start,
    wait_for,
)

from tandemrl import trainer
from tandemrl.acting import collector
from tandemrl.errors import TandemError
from tandemrl.runs.folder import RunFolder
from tandemrl.runs.store import Store

FORK = "schedule.fork_iteration=1"
ATARI = "env=atari env.sticky_actions=0.25 trainer.train_steps=28 replay.capacity=30 replay.batch_size=4"


def saved_step(folder):
    manifest = Store(Path(folder)).manifest()
    return manifest.step if manifest else -1


def assert_tensorboard_is_whole(folder):
    for agent in ("active", "passive"):
        expected = [
            (int(row["step"]), pytest.approx(float(row["eval_return"]))) for row in results(folder, agent)
        ]
        assert scalars(Path(folder) / "tensorboard" / agent, "eval_return") == expected


@pytest.mark.parametrize(
    "typed",
    [
        "passive=dqn passive.targets=active_both passive.updates=2",
        "passive=sarsa passive.replay_capacity=150 optimizer=rmsprop",
        "passive=monte_carlo passive.own_data=0.5 env.sticky_actions=0.3",
        "passive=qr_dqn passive.quantiles=3 active=qr_dqn active.quantiles=3 passive.twin=true",
        "passive=distillation passive.tied_layers=1 env=lunarlander",
        f"schedule=fork_fixed_policy {FORK} schedule.epsilon=0.5 passive.reinit=true",
        f"schedule=fork_fixed_replay {FORK} passive=monte_carlo passive.own_data=0.2",
        f"schedule=groundhog {FORK} passive.tied_layers=1",
        "passive=rem passive.heads=3 agent.n_step=3 replay.priority_exponent=0.6 agent.reset_period=90",
        "passive=bcq passive.play_share=0.3 callbacks=[probes,visited] passive.agent.reset_period=50",
        "env=minatar network=minatar_2d",
        f"{ATARI} trainer.iterations=2 env.max_episode_steps=5 trainer.eval_steps=3",
    ],
)
def test_stopping_anywhere_changes_nothing(typed, monkeypatch):
    monkeypatch.setattr(collector, "RESEED_STEPS", 25)
    (whole,) = placed("whole", *TINY, *typed.split())
    assert run_together([whole]) == []
    monkeypatch.setattr(trainer, "PROGRESS_SECONDS", 0)  # A chance to stop at every step, in evaluation too.
    (parts,) = placed("parts", *TINY, *typed.split())
    in_parts(parts)
    assert results(parts.folder.path) == results(whole.folder.path)
    assert_tensorboard_is_whole(parts.folder.path)


LONG = [*TINY, "trainer.iterations=150", "passive.own_data=0.2"]


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    (job,) = placed(tmp_path_factory.mktemp("uninterrupted"), *LONG)
    run_together([job])
    return results(job.folder.path)


def test_kill_9_at_random_moments_and_in_the_middle_of_a_checkpoint(uninterrupted):
    generator, typed = random.Random(0), [*LONG, "checkpoint.every_seconds=0.01", "output_dir=run"]
    for attempt in range(4):
        before, process = saved_step("run"), start(*typed)
        wait_for(lambda: saved_step("run") > before)  # noqa: B023
        time.sleep(generator.uniform(0, 0.3))
        if attempt % 2:  # Until the files of two checkpoints lie side by side.
            while len(list(Path("run/checkpoint").glob("passive-*"))) < 2 and process.poll() is None:
                pass
        process.kill()
        process.communicate()
    assert RunFolder(Path("run")).status().state == "running"
    call(*typed)
    assert results("run") == uninterrupted
    assert_tensorboard_is_whole("run")
    kept = {file.name for file in Store(Path("run")).manifest().files}
    assert {path.name for path in Path("run/checkpoint").iterdir()} == kept | {"manifest.json"}


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_current_step_and_prints_the_command_that_continues(number, uninterrupted):
    process, folder = start(*LONG, "output_dir=my résultats $x"), RunFolder(Path("my résultats $x"))
    table = folder.path / "results.csv"
    wait_for(lambda: table.exists() and table.read_text().count("\n") > 6)
    with pytest.raises(TandemError, match="in use by another process"), folder.lock():
        pass
    process.send_signal(number)
    output = process.communicate()[0]
    assert process.returncode == 128 + number
    assert "Traceback" not in output
    assert folder.status().state == "stopped"
    assert int(results(folder.path)[-1]["step"]) <= saved_step(folder.path) < 150 * 90
    call(*shlex.split(output.splitlines()[-1])[1:])
    assert results(folder.path) == uninterrupted


def test_a_finished_run_can_be_moved_saved_by_a_spreadsheet_and_extended():
    call(*TINY, "output_dir=whole")
    call(*TINY, "trainer.iterations=1", "logging.tensorboard=false", "output_dir=first")
    Path("first").rename("moved")
    for name in ("results.csv", "config.yaml", "run.json"):
        path = Path("moved", name)
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
    call(*TINY, "output_dir=moved")
    assert results("moved") == results("whole")
    assert_tensorboard_is_whole("moved")


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("seed=1 optimizer.lr=0.5", r"seed=1 \(stored: 0\), optimizer.lr=0.5 \(stored: 0.001\)"),
        ("trainer.precision=bf16-mixed", "trainer.precision"),
        ("trainer.iterations=2", "at least 3"),
        ("-m seed=0,1", "holds a single run"),
    ],
)
def test_other_changes_are_refused_and_touch_nothing(typed, message):
    call(*TINY, "output_dir=run")
    before = contents("run")
    with pytest.raises(TandemError, match=message):
        call(*TINY, *typed.split(), "output_dir=run")
    call(*TINY, "output_dir=run")
    assert contents("run") == before


def test_resume_keeps_the_plan_unless_told_otherwise():
    def plan_after(*typed):
        call(*TINY, *typed, "output_dir=run")
        return json.loads(Path("run/run.json").read_text())

    plan_after("trainer.iterations=1", "trainer.threads=2")
    assert plan_after("trainer.iterations=2")["plan"]["threads"] == 2
    record = plan_after("trainer.threads=1")
    assert (record["from_step"], record["plan"]["threads"], record["earlier"][-1]["plan"]["threads"]) == (
        180,
        1,
        2,
    )


def test_a_dropped_replay_keeps_the_weights_and_cannot_be_extended():
    call(*TINY, "checkpoint.keep_replay=false", "output_dir=run")
    assert sorted(path.name[:6] for path in Path("run/checkpoint").iterdir()) == [
        "active",
        "manife",
        "passiv",
    ]
    with pytest.raises(TandemError, match="replay was dropped"):
        call(*TINY, "trainer.iterations=4", "output_dir=run")


@pytest.mark.parametrize("pattern", ["manifest.json", "active-*", "passive-*", "replay-*"])
@pytest.mark.parametrize("damage", ["cut", "altered", "deleted"])
def test_a_damaged_checkpoint_is_named_and_nothing_is_lost(pattern, damage):
    call(*TINY, "trainer.iterations=1", "output_dir=run")
    (path,) = Path("run/checkpoint").glob(pattern)
    good, table = path.read_bytes(), Path("run/results.csv").read_bytes()
    path.write_bytes(good[: len(good) // 2] if damage == "cut" else good.replace(b"0", b"1", 1))
    if damage == "deleted":
        path.unlink()
    with pytest.raises(TandemError, match=f"damaged: {path}"):
        call(*TINY, "output_dir=run")
    assert Path("run/results.csv").read_bytes() == table
    path.write_bytes(good)
    call(*TINY, "output_dir=run")
    assert len(results("run")) == 8


def test_loading_a_checkpoint_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "sprung"),)

    call(*TINY, "trainer.iterations=1", "output_dir=run")
    torch.save(Trap(), "trap.pt")
    store = Store(Path("run"))
    trap = store.put("active-90", ".pt", Path("trap.pt").read_bytes())
    store.commit(store.manifest().model_copy(update={"active": trap}))
    with pytest.raises(TandemError, match="other than tensors"):
        call(*TINY, "output_dir=run")
    assert not Path("sprung").exists()


def test_a_full_disk_keeps_the_last_checkpoint():
    call(*TINY, "output_dir=whole")
    call(*TINY, "trainer.iterations=1", "output_dir=run")
    before = contents("run/checkpoint")
    limit = (len(max(before.values(), key=len)) - 1,) * 2
    done = command(
        *TINY, "output_dir=run", status=1, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    )
    assert "The disk is full" in done.stderr
    assert "Traceback" not in done.stderr
    assert contents("run/checkpoint") == before
    call(*TINY, "output_dir=run")
    assert results("run") == results("whole")


def test_a_checkpoint_writes_only_new_transitions_and_drops_those_that_left_the_replay():
    def chunks(iterations):
        call(*TINY, f"trainer.iterations={iterations}", "output_dir=run")
        paths = sorted(Path("run/checkpoint").glob("replay-*"), key=os.path.getmtime)
        return [(path.name.rpartition("-")[0], path.stat().st_ino) for path in paths]

    first, second, third = chunks(1), chunks(2), chunks(3)
    assert [name for name, _ in third] == ["replay-90-180", "replay-180-270"]
    assert second == [first[0], third[0]]


@pytest.mark.parametrize(("when", "iteration"), [([], 1), (["schedule.fork_iteration=2"], 2)])
def test_forking_from_another_run_equals_training_the_trunk_again(when, iteration):
    fork = [*TINY, "schedule=groundhog", "passive=sarsa"]
    call(*fork, f"schedule.fork_iteration={iteration}", "output_dir=whole")
    call(*TINY, "trainer.iterations=1", "output_dir=source")
    before = contents("source")
    call(*fork, *when, "schedule.fork_from=source", "output_dir=fork")
    assert json.loads(Path("fork/run.json").read_text())["from_step"] == 90
    assert results("fork") == results("whole")
    assert contents("source") == before
    shutil.rmtree("source")
    call(*fork, *when, "schedule.fork_from=source", "trainer.iterations=4", "output_dir=fork")
    assert results("fork")[:-2] == results("whole")


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("seed=1", r"seed=1 \(stored: 0\)"),
        ("schedule.fork_iteration=1", "iteration 2 or later"),
        ("passive.replay_capacity=150", "keeps 100 transitions"),
    ],
)
def test_a_source_that_does_not_fit_is_refused(typed, message):
    call(*TINY, "trainer.iterations=2", "output_dir=source")
    with pytest.raises(TandemError, match=message):
        call(*TINY, "schedule=groundhog", "schedule.fork_from=source", typed, "output_dir=fork")
    assert not Path("fork").exists()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_checkpoints_move_to_the_cpu_and_back():
    for iterations, device in enumerate(("cuda", "cpu", "cuda"), 2):
        typed = f"trainer.iterations={iterations}", f"trainer.device={device}", "schedule=groundhog", FORK
        call(*TINY, *typed, "output_dir=run")
    assert [row["iteration"] for row in results("run", "active")] == list("01234")
