"""Jobs that share work get the results that they would have had alone."""

import gc
import random
import shutil
import weakref
from pathlib import Path

import pytest
import toy_envs
from helpers import COMPOSER, TINY, placed, results_by_job, run_together

from tandemrl import trainer
from tandemrl.acting.collector import Collector
from tandemrl.errors import ConfigError
from tandemrl.replay import Replay
from tandemrl.sweep.grouping import Entry, count_workers, disk_bytes, make_tasks
from tandemrl.sweep.resources import Resources, check
from tandemrl.sweep.worker import take_slot

GB = 2**30
MACHINE = Resources(cores=2, memory=64 * GB, free=64 * GB, gpus=0, gpu_memory=0)
FORKS = "schedule=tandem,fork_fixed_policy,fork_fixed_replay,groundhog schedule.fork_iteration=1,2"


def alone(*typed):
    for job in placed("alone", *typed):
        assert run_together([job]) == []
    return results_by_job("alone")


def tasks(typed, resources=MACHINE):
    chosen = placed("sweep", *typed.split())
    needs = check([job.config for job in chosen], resources)
    return make_tasks([Entry(*entry) for entry in zip(chosen, needs, strict=True)], resources)


@pytest.mark.parametrize(
    "typed",
    [
        "passive=dqn,sarsa,monte_carlo,distillation passive.replay_capacity=40,null,200",
        "passive.own_data=0,0.5 passive.updates=1,2 passive.agent.discount=0.5,0.99 seed=0,1",
        f"{FORKS} passive.replay_capacity=null,200 seed=0,1",
    ],
)
@pytest.mark.parametrize("interrupted", [False, True])
def test_grouped_equals_alone(typed, interrupted, monkeypatch):
    typed = [*TINY, "replay.batch_size=32", *typed.split()]
    expected, chosen, generator = alone(*typed), placed("grouped", *typed), random.Random(0)
    monkeypatch.setattr(trainer, "PROGRESS_SECONDS", 0)
    for _ in range(8 * interrupted):  # Leaves the jobs at different steps, as kills between saves do.
        chances = iter(range(generator.randrange(300)))
        some = [job for job in chosen if generator.random() < 0.7]
        assert run_together(some, lambda: next(chances, None) is None) == []  # noqa: B023
    assert run_together(chosen) == []
    assert results_by_job("grouped") == expected


@pytest.mark.parametrize(
    ("typed", "steps"),
    [
        ("passive.updates=1,2,3", 270),
        # The unforked run; then a frozen policy and groundhog day, from iteration 1 and from iteration 2.
        (f"{FORKS} passive=dqn,sarsa", 270 + 2 * (180 + 90)),
    ],
)
def test_shared_steps_are_played_once(typed, steps, monkeypatch):
    played, step = [], Collector.step
    monkeypatch.setattr(Collector, "step", lambda *arguments: played.append(step(*arguments)))
    run_together(placed("sweep", *TINY, *typed.split()))
    assert len(played) == steps


@pytest.mark.parametrize("warmup", [20, 100])
@pytest.mark.parametrize("edited", [False, True])
def test_a_job_that_catches_up_joins_the_others_only_if_it_has_their_active_agent(
    edited, warmup, monkeypatch
):
    typed = [
        *TINY,
        f"replay.warmup={warmup}",
        "env._target_=toy_envs.Lottery",
        "passive.replay_capacity=null",
    ]
    run_together(placed("sweep", *typed, "trainer.iterations=1"))
    shutil.copytree("sweep", "alone")
    if edited:
        reset = toy_envs.Lottery.reset
        monkeypatch.setattr(toy_envs.Lottery, "reset", lambda env, seed, **_: reset(env, seed=seed + 1))
    chosen = placed("sweep", *typed[:-1], "passive.replay_capacity=null,200")
    assert run_together(chosen) == []
    assert results_by_job("sweep") == alone(*typed[:-1], "passive.replay_capacity=null,200")
    assert len({job.checkpoint().active.name for job in chosen}) == 1 + edited


def test_jobs_keep_one_replay_between_them_and_each_folder_stands_alone():
    typed = [*TINY, "passive.updates=1,2,3"]
    first, *others = placed("sweep", *typed, "trainer.iterations=2")
    run_together([first, *others])
    assert len({path.stat().st_ino for path in Path("sweep").glob("*/checkpoint/replay-*")}) == 1
    assert len({path.stat().st_ino for path in Path("sweep").glob("*/checkpoint/active-*")}) == 3
    shutil.rmtree(first.folder.path)
    others[0].folder.path.rename("sweep/renamed")
    assert run_together(placed("sweep", *typed)) == []
    assert results_by_job("sweep") == alone(*typed)


def test_a_stretch_frees_its_replay_without_waiting_for_the_garbage_collector(monkeypatch):
    living, setup = weakref.WeakSet(), Replay.__init__

    def counting(replay, *arguments, **options):
        assert not living
        living.add(replay)
        setup(replay, *arguments, **options)

    monkeypatch.setattr(Replay, "__init__", counting)
    gc.disable()
    try:
        errors = run_together(placed("sweep", *TINY, *FORKS.split(), "passive.optimizer.lr=0.001,1e30"))
        errors += run_together(placed("active", *TINY, "optimizer.lr=1e30"))
    finally:
        gc.enable()
    assert ["active learner diverged" in str(error) for error in errors] == [True]


def test_divergence_and_damage_fail_only_their_own_jobs():
    typed = [*TINY, "seed=0,1", "passive.optimizer.lr=0.001,1e30,0.002"]
    chosen = placed("sweep", *typed, "trainer.iterations=1")
    run_together(chosen)
    next(chosen[0].folder.path.glob("checkpoint/passive-*")).write_bytes(b"")
    errors = run_together(chosen := placed("sweep", *typed))
    assert ["is damaged" in str(error) for error in errors] == [True]
    assert [job.folder.status().state for job in chosen] == ["finished", "diverged", "finished"] * 2
    assert [job.folder.status().step for job in chosen] == [90, *[270] * 5]
    assert "The passive learner diverged" in chosen[1].folder.status().note
    expected = alone(*TINY, "seed=0,1", "passive.optimizer.lr=0.002")
    assert expected.items() <= results_by_job("sweep").items()


def test_a_jobs_callback_gets_each_evaluation_once_with_all_of_its_learners():
    Path("mine/callbacks").mkdir(parents=True)
    Path("mine/callbacks/calls.yaml").write_text("calls:\n  _target_: call_log.Calls\n")
    Path("mine/call_log.py").write_text(
        "from tandemrl import Callback\n"
        "class Calls(Callback):\n"
        "    def on_results(self, trainer, pair, rows):\n"
        "        assert [row['agent'] for row in rows] == list(pair.learners)\n"
        "        with (self.run_folder / 'calls').open('a') as file:\n"
        "            print(f\"{rows[0]['iteration']}:{len(rows)}\", file=file)\n"
    )
    chosen = placed("sweep", "--config-dir=mine", "callbacks=calls", *TINY, *FORKS.split())
    assert run_together(chosen) == []
    for job in chosen:
        fork = job.config.schedule.fork_iteration or 0
        expected = [f"{iteration}:{1 if iteration < fork else 2}" for iteration in range(4)]
        assert (job.folder.path / "calls").read_text().split() == expected


def test_an_exception_in_one_passive_learner_spares_the_others(monkeypatch):
    monkeypatch.setattr("tandemrl.losses.distillation_loss", lambda *_, **__: 1 / 0)
    run_together(chosen := placed("sweep", *TINY, "passive=dqn,distillation,sarsa"))
    assert [job.folder.status().state for job in chosen] == ["finished", "failed", "finished"]
    assert "ZeroDivisionError" in (chosen[1].folder.path / "error.log").read_text()


@pytest.mark.parametrize(
    ("typed", "shape"),
    [
        ("passive.updates=1,2 passive.network.width=8,9", [[4]]),
        (FORKS, [[7]]),
        ("optimizer.lr=0.1,0.2 epsilon.eval=0,0.1", [[1]] * 4),
        ("active.network.width=8,9", [[1], [1]]),
        ("seed=0,1,2 passive=dqn,sarsa", [[2]] * 3),  # Wide networks gain nothing from stacking.
        ("seed=range(5) network.width=32", [[1, 1], [1, 1, 1]]),  # One stack for each core.
        ("seed=0,1 network.width=32 passive=dqn,sarsa sweep.group=false", [[1]] * 4),
    ],
)
def test_what_is_grouped(typed, shape):
    assert [[len(family) for family in task] for task in tasks(typed)] == shape


def test_memory_limits_groups_and_workers():
    small = MACHINE._replace(cores=16, memory=7.5 * GB, free=7.5 * GB)
    # A replay is planned at 1.9 GB and a process at 1.1, so the shared one and two of own data fit.
    own_data = tasks("env=atari passive.own_data=0,0.1,0.2,0.5", small)
    assert [len(family) for (family,) in own_data] == [3, 1]
    assert count_workers(own_data, small) == 1
    seeds = tasks("env=atari seed=range(9)", small)
    assert count_workers(seeds, small) == 2
    assert count_workers(seeds, MACHINE) == 2
    assert count_workers(tasks("seed=range(9) trainer.threads=2"), MACHINE) == 1


def test_workers_fill_the_gpus_and_take_turns_over_them(monkeypatch):
    monkeypatch.setattr(Resources, "uses_gpu", lambda *_: True)
    gpus = MACHINE._replace(cores=16, gpus=2, gpu_memory=16 * GB)
    # Frames take 7.1 GB a seed as they are: one seed fits in four fifths of 16 GB, and eight in 80 GB.
    assert count_workers(tasks("env=atari seed=range(9)", gpus), gpus) == 2
    large = gpus._replace(gpus=1, gpu_memory=80 * GB)
    assert [len(task) for task in tasks("env=atari seed=range(5)", large)] == [5]
    assert [len(task) for task in tasks("env=atari seed=range(10)", large)] == [5, 5]
    (task,) = tasks("env=atari passive.replay_capacity=4e6", gpus)
    assert task[0][0].need.packed
    assert [take_slot(Path()) for _ in range(3)] == [0, 1, 2]


def test_the_disk_estimate_is_an_upper_bound():
    (task,) = tasks(f"{' '.join(TINY)} {FORKS} network.width=256")
    run_together([entry.job for entry in task[0]])
    used = sum(path.stat().st_size for path in Path("sweep").rglob("*") if path.is_file())
    assert used < disk_bytes([task]) < 3 * used


def test_cluster_jobs_are_checked_against_what_they_request():
    def resources(*typed):
        return Resources.slurm(COMPOSER.compose(["hydra/launcher=slurm", *typed]).hydra.launcher)

    assert tasks("env=atari replay.capacity=2e7 trainer.device=cuda", resources("hydra.launcher.mem_gb=200"))
    with pytest.raises(ConfigError, match=r"hydra\.launcher\.mem_gb has 4\.3 GB"):
        tasks("env=atari replay.capacity=4e6", resources("hydra.launcher.mem_gb=4"))
    with pytest.raises(ConfigError, match="asks for 0 GPUs"):
        tasks("trainer.device=cuda", resources("hydra.launcher.gpus_per_node=0"))
