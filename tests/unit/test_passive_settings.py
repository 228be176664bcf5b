"""What each of a passive learner's settings means."""

import numpy as np
import pytest
import torch
import toy_envs
from helpers import SMALL, TINY, call, fit, reproducible, results, small_pair

from tandemrl import LearnerSpec, ReplaySettings
from tandemrl.algorithms import DQN
from tandemrl.envs import GymEnv
from tandemrl.networks import MLP
from tandemrl.tandem import diagnostics


def spied(passive):
    """Trains, and returns the pair and the observations of each batch of the active and the passive."""
    seen = {"mse": [], "huber": []}

    class Spy(DQN):
        def losses(self, batch, own, active, *, gamma):
            seen[self.loss].append([tuple(row) for row in batch.observation.tolist()])
            return super().losses(batch, own, active, gamma=gamma)

    active, rider = (SMALL.model_copy(update={"algorithm": Spy(loss=loss)}) for loss in seen)
    return fit(small_pair(passive | {"learner": rider}, active=active)), *seen.values()


def stored(pair, replay):
    frames = replay.gather(np.arange(replay.count - len(replay), replay.count)).frames[:, 0]
    return [tuple(row) for row in pair.active.encoder(frames).tolist()]


@pytest.mark.parametrize("neutral", ["own_data=0", "updates=1", "tied_layers=0", "replay_capacity=100"])
def test_neutral_values_reproduce_the_plain_run(neutral):
    call(*TINY, "output_dir=plain")
    call(*TINY, f"passive.{neutral}", "output_dir=neutral")
    assert results("neutral") == results("plain")


def test_extra_updates_follow_the_shared_batch_and_are_fresh():
    _, active, passive = spied({"updates": 3})
    assert passive[::3] == active
    assert len({tuple(batch) for batch in passive}) == 3 * len(active)


@pytest.mark.parametrize("capacity", [20, 300])
def test_each_learner_samples_its_own_window_of_one_replay(capacity):
    pair, active, passive = spied({"replay_capacity": capacity})
    assert pair.replay.capacity == max(200, capacity)
    history = stored(pair, pair.replay)[::-1]

    def oldest(batches):  # At the last three updates.
        return max(
            history.index(row) - 4 * ago for ago in range(3) for row in batches[-1 - ago] if row in history
        )

    assert 150 < oldest(active) < 200
    assert 0.75 * capacity < oldest(passive) < capacity


@pytest.mark.parametrize("share", [0.25, 1.0])
def test_own_data_is_that_share_of_transitions_from_its_own_play(share):
    pair, active, passive = spied({"own_data": share, "replay_capacity": 300})
    own = set(stored(pair, pair.passive["passive"].collector.replay))
    assert len(own) == 300
    assert not own & {row for batch in active for row in batch}
    counts = [sum(row in own for row in batch) for batch in passive]
    assert np.mean(counts) / 16 == pytest.approx(share, abs=0.04)
    assert share == 1 or len(set(counts)) > 3  # Drawn per transition, not per batch.


def test_tied_layers_follow_the_active_and_the_rest_learn():
    pair = small_pair({"tied_layers": 2})
    passive = pair.passive["passive"].learner.online
    head = passive.layers[2].weight.clone()
    fit(pair)
    same = [
        torch.equal(a, b) for a, b in zip(pair.active.online.parameters(), passive.parameters(), strict=True)
    ]
    assert same == [True] * 4 + [False] * 2
    assert not torch.equal(head, passive.layers[2].weight)


def test_with_every_layer_tied_the_agents_agree_everywhere():
    pair = fit(small_pair({"tied_layers": 3}))
    assert torch.equal(pair.active.tensors["online"], pair.learners["passive"].tensors["online"])
    active, passive = (reproducible(pair.results, name) for name in ("active", "passive"))
    assert [row["eval_return"] for row in active] == [row["eval_return"] for row in passive]
    assert [row["argmax_disagreement"] for row in passive[1:]] == [0, 0, 0]


def test_a_twin_distils_the_active_from_before_its_step():
    call(*TINY, "passive=distillation", "passive.tied_layers=3", "output_dir=run")
    assert [float(row["loss"]) for row in results("run", "passive")[1:]] == [0, 0, 0]


def test_comparisons_of_values():
    active, passive = np.array([[1.0, 0.0], [2.0, 5.0]]), np.array([[2.0, 4.0], [1.0, 3.0]])
    measured = {
        key: value.tolist()
        for key, value in diagnostics.compare(
            passive=diagnostics.Values(passive, passive.argmax(1)),
            active=diagnostics.Values(active, active.argmax(1)),
        ).items()
    }
    assert measured == {
        "argmax_disagreement": [True, False],
        "overestimation": [4 - 1, 3 - 5],
        "overestimation_greedy": [4 - 0, 3 - 5],
    }


def test_mean_q_and_monte_carlo_error_of_a_known_network():
    pair = small_pair(
        {"learner": LearnerSpec(network=MLP(depth=0), discount=0.0), "frozen_layers": 1},
        env=lambda: GymEnv(toy_envs.Treadmill()),
        replay=ReplaySettings(capacity=50, warmup=20, batch_size=16),
    )
    layer = pair.passive["passive"].learner.online.layers[0]
    layer.weight.data.fill_(2), layer.bias.data.fill_(1)
    row = fit(pair).results[-1]
    assert (row["mean_q"], row["mc_error"], row["loss"]) == (3, 2, 4)  # Every return is 1.
