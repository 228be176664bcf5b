import numpy as np
import pytest
import torch
from helpers import SMALL, fit, reproducible, same_tensors, small_pair

from tandemrl import Callback, Schedule
from tandemrl.algorithms import QRDQN
from tandemrl.optim import RMSProp

POLICY = Schedule(fork_iteration=2, active_learns=False)
REPLAY = Schedule(fork_iteration=2, active_learns=False, collects=False)
GROUNDHOG = Schedule(fork_iteration=2, rewinds=True)


class Snapshots(Callback):
    """Each learner's tensors and the replay's contents, at each evaluation."""

    def __init__(self):
        self.tensors, self.replays = {}, {}

    def on_results(self, trainer, pair, rows):
        for row in rows:
            self.tensors[row["agent"], row["iteration"]] = {
                name: tensor.clone() for name, tensor in pair.learners[row["agent"]].tensors.items()
            }
        held = pair.replay.gather(np.arange(pair.replay.count - len(pair.replay), pair.replay.count))
        self.replays[rows[0]["iteration"]] = [tensor.numpy().tobytes() for tensor in held]


def run(schedule, passive=None):
    seen = Snapshots()
    return fit(small_pair(passive, schedule=schedule), iterations=4, callbacks=[seen]), seen


@pytest.mark.parametrize("schedule", [POLICY, REPLAY, GROUNDHOG])
def test_at_the_fork_the_passive_equals_the_active_and_its_rows_start(schedule):
    pair, seen = run(schedule)
    assert seen.tensors["passive", 2].keys() == {"online", "target", "mean", "square", "count"}
    assert same_tensors(seen.tensors["passive", 2], seen.tensors["active", 2])
    assert not same_tensors(seen.tensors["passive", 4], seen.tensors["passive", 2])
    active, passive = (reproducible(pair.results, name) for name in ("active", "passive"))
    assert [row["iteration"] for row in passive] == [2, 3, 4]
    assert passive[0]["eval_return"] == active[2]["eval_return"]
    assert active[:3] == reproducible(run(Schedule())[0].results, "active")[:3]


@pytest.mark.parametrize("schedule", [POLICY, REPLAY])
def test_a_frozen_agent_never_moves_and_only_a_fixed_replay_never_changes(schedule):
    pair, seen = run(schedule)
    assert same_tensors(seen.tensors["active", 2], seen.tensors["active", 4])
    assert (seen.replays[2] == seen.replays[3] == seen.replays[4]) == (schedule is REPLAY)
    assert "loss" not in pair.active.record.rows[-1]


def test_groundhog_day_trains_one_iteration_from_the_fork_each_time():
    pair, seen = run(GROUNDHOG)
    fork, first, second = (seen.tensors["active", iteration] for iteration in (2, 3, 4))
    assert first["count"] == second["count"] == fork["count"] + 25  # Evaluated before the reset.
    assert same_tensors(first, run(Schedule())[1].tensors["active", 3])
    assert not same_tensors(first, second)
    assert seen.tensors["passive", 4]["count"] == fork["count"] + 50
    pair.enter(4)
    assert same_tensors(pair.active.tensors, fork)


@pytest.mark.parametrize(("epsilon", "greedy"), [(0, 1), (1, 0.5)])
def test_epsilon_after_the_fork(epsilon, greedy):
    pair, _ = run(POLICY.model_copy(update={"epsilon": epsilon}))
    frames, table = pair.replay.gather(np.arange(200, 400))
    chosen = [pair.active.policy.action(frame) for frame in frames[:, 0].numpy()]
    assert np.mean(table[:, 0].numpy() == chosen) == pytest.approx(greedy, abs=0.1 * epsilon)


def test_reinitialised_passive_starts_afresh():
    _, seen = run(POLICY, {"reinit": True})
    assert same_tensors(seen.tensors["passive", 2], small_pair().passive["passive"].learner.tensors)


@pytest.mark.parametrize("reinit", [False, True])
@pytest.mark.parametrize("schedule", [POLICY, GROUNDHOG])
def test_frozen_layers_keep_the_forks_weights(schedule, reinit):
    pair, seen = run(schedule, {"frozen_layers": 2, "reinit": reinit})
    views = pair.active.online.views
    fork, end = views(seen.tensors["active", 2]["online"]), views(seen.tensors["passive", 4]["online"])
    assert [torch.equal(a, b) for a, b in zip(fork, end, strict=True)] == [True] * 4 + [False] * 2


def test_a_quantile_agent_forks_with_the_actives_values():
    learner = SMALL.model_copy(update={"algorithm": QRDQN(quantiles=5), "optimizer": RMSProp()})
    pair = fit(small_pair({"learner": learner}, schedule=POLICY))
    agent, x = small_pair({"learner": learner}, schedule=POLICY).passive["passive"], torch.rand(9, 4)
    agent.start(pair.active, None)
    torch.testing.assert_close(agent.learner.online(x), pair.active.online(x)[..., None].expand(9, 2, 5))
    assert not agent.learner.tensors["square"].any()  # Adam's state means nothing to RMSProp.
