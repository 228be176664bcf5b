"""Actors on Dask workers. Every cluster here is started by the test, on loopback."""

import ipaddress
import logging
import signal
from pathlib import Path

import psutil
import pytest
from distributed import Client, LocalCluster
from helpers import (
    R2D2,
    assert_null_control,
    call,
    jobs,
    placed,
    reproducible,
    results,
    run_together,
    start,
    trained,
    wait_for,
)

from tandemrl import ConfigError, Trainer
from tandemrl.acting.actors import remote
from tandemrl.config import build
from tandemrl.runs.folder import RunFolder
from tandemrl.utils import optional

DASK = [*R2D2, "collector=dask", "collector.refresh=5"]


def test_a_killed_actor_is_replaced_and_a_stopped_learner_leaves_nothing_running_and_resumes():
    typed = *DASK, "passive.twin=true", "trainer.iterations=100000", "output_dir=run"
    learner, folder = start(*typed), RunFolder(Path("run"))

    def rows():
        return (
            len((folder.path / "results.csv").read_text().splitlines())
            if folder.status().state == "running"
            else 0
        )

    def workers():
        return [
            each
            for each in psutil.Process(learner.pid).children()
            if "spawn_main" in " ".join(each.cmdline())
        ]

    try:
        wait_for(lambda: rows() > 6)
        everyone = [psutil.Process(learner.pid), *psutil.Process(learner.pid).children(recursive=True)]
        sockets = [socket for each in everyone for socket in each.net_connections("inet")]
        assert any(socket.status == "LISTEN" for socket in sockets)
        ends = [end.ip for socket in sockets for end in (socket.laddr, socket.raddr) if end]
        assert all(ipaddress.ip_address(ip).is_loopback for ip in ends)
        victim, _ = workers()
        victim.kill()
        before = rows()
        wait_for(lambda: rows() > before + 8 and len(set(workers()) - {victim}) == 2)
        everyone += workers()
    finally:
        for each in psutil.Process(learner.pid).children(recursive=True):  # As Ctrl-C does.
            each.send_signal(signal.SIGINT)
        learner.send_signal(signal.SIGINT)
        output, _ = learner.communicate(timeout=120)
    assert "were replaced" in output and "Stopped and saved" in output and "Traceback" not in output, output
    wait_for(lambda: not any(each.is_running() and each.status() != "zombie" for each in everyone[1:]), 20)
    stopped = results("run")
    call(*typed, f"trainer.iterations={len(stopped) // 2 + 1}", "collector.workers=1")
    active, passive = results("run", "active"), results("run", "passive")
    assert results("run")[: len(stopped)] == stopped and len(active) == len(stopped) // 2 + 2
    assert [row["loss"] for row in active] == [row["loss"] for row in passive]
    # Weights are one to two rounds old. A round is 15 steps, or 2.5 updates.
    assert 2 < float(active[2]["weight_staleness"]) < 5
    assert float(active[2]["replay_ratio"]) == pytest.approx(4 * 4 / 6, rel=0.15)


@pytest.fixture(scope="module")
def cluster():
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
    with LocalCluster(n_workers=1, threads_per_worker=1, processes=True, **options) as cluster:
        yield cluster


def test_an_existing_cluster_is_joined_by_its_address_and_left_as_it_was(cluster):
    def played():
        return [each.group.row for each in remote._residents.values()]

    config = jobs(*DASK, f"collector.address={cluster.scheduler_address}")[0].config
    Trainer(**build.trainer_settings(config)).setup(pair := build.pair(config, {}, config.schedule.plain()))
    wait_for(lambda: pair.play(1))
    with Client(cluster, set_as_default=False) as client:
        # However long the learner takes, the actors stay at most two rounds ahead.
        wait_for(lambda: list(client.run(played).values()) == [[10, 10]])
        assert pair.play(1) and pair.replay.count == 1
        assert list(client.run(played).values()) == [[10, 10]]
        pair.close()
        assert list(client.run(played).values()) == [[]]


def test_a_twin_stays_identical_and_no_passive_learner_influences_the_active_one(cluster):
    typed = *DASK, f"collector.address={cluster.scheduler_address}", "trainer.iterations=2"
    assert_null_control(trained(*typed, "passive.twin=true"))
    fork = "schedule=groundhog", "schedule.fork_iteration=1", "passive.reinit=true"
    recurrent, plain = (trained(*typed, *fork, f"passive.network={name}") for name in ("r2d2", "mlp"))
    assert reproducible(recurrent.results, "active") == reproducible(plain.results, "active")


def test_a_sweep_never_merges_jobs_whose_actors_have_played_differently(cluster):
    typed = *DASK, f"collector.address={cluster.scheduler_address}"
    for more in ("trainer.iterations=1", "trainer.iterations=2", "trainer.iterations=2 passive=sarsa"):
        assert run_together(placed("runs", *typed, *more.split())) == []
    both = placed("runs", *typed, "passive=dqn,sarsa")
    before = [results(job.folder.path, "active") for job in both]
    assert before[0] != before[1] and run_together(both) == []
    assert [results(job.folder.path, "active")[:-1] for job in both] == before


def test_without_dask_the_message_says_how_to_install_it(monkeypatch):
    monkeypatch.setattr(optional, "find_spec", lambda name: None)
    with pytest.raises(ConfigError, match=r"collector=dask needs distributed.*\[dask\]"):
        call(*DASK)
    assert not list(Path().iterdir())
