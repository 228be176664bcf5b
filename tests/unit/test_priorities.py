"""Prioritised replay, n-step returns and the duelling head, as feed-forward agents use them."""

import numpy as np
import pytest
import torch
import toy_envs
from helpers import SMALL, TINY, assert_null_control, fit, reproducible, small_pair, trained
from hypothesis import given
from hypothesis import strategies as st
from unit.test_replay import CPU, play, steps
from unit.test_true_values import random_play, table, values

from tandemrl import LearnerSpec, ReplaySettings
from tandemrl.algorithms import DQN, QRDQN
from tandemrl.envs import GymEnv, Space
from tandemrl.networks import MLP
from tandemrl.replay import Batch, Encoder, Horizon
from tandemrl.replay.priorities import Priorities
from tandemrl.tandem.learner import Learner

PRIORITISED = ReplaySettings(capacity=200, warmup=20, batch_size=16, priority_exponent=1)


def test_frequencies_match_the_priorities_and_weights_undo_them():
    priorities, uniform = (
        Priorities(5, exponent=0.5, importance=0.5),
        np.random.default_rng(0).random(100_000),
    )
    priorities.choose(uniform[:1], 7)  # Items 2 to 6 are held.
    priorities.update(np.arange(2, 7), np.array([16, 1, 4, 9, 1], np.float32))
    numbers, weights = priorities.choose(uniform, 8)  # Item 7 replaces 2, with the highest priority so far.
    assert np.bincount(numbers) / len(uniform) == pytest.approx(
        np.array([0, 0, 0, 1, 2, 3, 1, 4]) / 11, abs=0.005
    )
    assert dict(zip(numbers, weights, strict=True)) == pytest.approx(
        {3: 1, 4: 2**-0.5, 5: 3**-0.5, 6: 1, 7: 0.5}
    )


@given(st.integers(1, 40), st.integers(1, 90), st.lists(st.floats(width=32).map(abs), min_size=1, max_size=9))
def test_whatever_the_errors_only_held_items_are_drawn(capacity, count, errors):
    priorities, ends = (
        Priorities(capacity, exponent=0.9, importance=0.6),
        np.array([0, 0.3, np.nextafter(1, 0)]),
    )
    numbers, _ = priorities.choose(np.linspace(0, 0.99, len(errors)), count)
    priorities.update(numbers, np.array(errors, np.float32))
    numbers, weights = priorities.choose(ends, count)
    assert set(numbers) <= set(range(max(0, count - capacity), count))
    assert weights.max() == 1


def test_the_active_learners_errors_become_the_priorities_and_weights_scale_the_loss():
    pair = fit(small_pair(replay=PRIORITISED), iterations=1)
    update, draw = pair.make_update(), pair.draw()
    batch, network = update.batch(draw.shared), pair.active.online
    with torch.no_grad():
        following = pair.active.target(batch.next_observation)[
            range(16), network(batch.next_observation).argmax(1)
        ]
        errors = (
            batch.reward
            + batch.discount(0.99) * following
            - network(batch.observation)[range(16), batch.action]
        )
    assert batch.weight.min() < 0.9
    assert update(draw)[0] == pytest.approx((batch.weight * errors.square()).mean().item(), rel=1e-4)
    torch.testing.assert_close(update.priorities, errors.abs())


def test_no_passive_learner_touches_the_priorities():
    riders = {"a": SMALL.model_copy(update={"n_step": 3, "algorithm": QRDQN(quantiles=3)}), "b": SMALL}
    together, alone, uniform = (
        fit(small_pair(**options))
        for options in (
            {"learners": riders, "replay": PRIORITISED},
            {"learners": {}, "replay": PRIORITISED},
            {},
        )
    )
    assert reproducible(together.results, "active") == reproducible(alone.results, "active")
    assert reproducible(alone.results, "active") != reproducible(uniform.results, "active")


@given(steps, st.sampled_from([1, 4]), st.integers(1, 25), st.integers(2, 5))
def test_n_step_transitions_stop_at_an_episodes_end_and_at_the_newest(script, stack, capacity, n):
    replay, naive, _ = play(script, stack, capacity)
    numbers = range(max(0, len(naive) - capacity), len(naive))
    batch = Batch(replay.gather(np.array(numbers), Horizon(n, 0.5)), Encoder(replay.space, CPU), [0.5])
    for row, number in enumerate(numbers):
        total, discount = 0, 1
        for _, _, reward, continues, ended, following in naive[number : number + n]:
            total, discount, last = total + discount * reward, discount * 0.5 * continues, following
            if ended or not continues:
                break
        assert batch.observation[row].flatten().tolist() == naive[number][0]
        assert batch.next_observation[row].flatten().tolist() == last
        assert (batch.reward[row], batch.discount(0.5)[row]) == (total, discount)


def test_n_steps_priorities_duelling_and_rescaling_leave_the_true_value_as_it_is():
    spec = table(DQN(), 0.5).model_copy(update={"n_step": 3, "network": MLP(depth=0, dueling=True)})
    pair = random_play(lambda: GymEnv(toy_envs.Treadmill()), spec, 3000, rescale=True)
    # The value is 1 / (1 - 0.5) = 2, which is held as sqrt(3) - 1 + 0.002.
    assert values(pair.active, torch.ones(1, 1))[0].tolist() == pytest.approx([0.734] * 2, abs=0.02)
    assert pair.results[-1]["mean_q"] == pytest.approx(2, abs=0.05)


def test_a_duelling_head_is_two_streams_and_stays_so():
    learner = Learner(
        LearnerSpec(network=MLP(width=1, depth=1, dueling=True)), Space((1,), "float32", 2), seed=0
    )
    hidden, last = learner.online.layers
    hidden.weight.data[:], last.weight.data[:] = (
        torch.tensor([[1.0], [10]]),
        torch.tensor([[1.0, 0], [3, 0], [0, 5]]),
    )
    # Advantages 2 and 6, whose mean is 4, and the value 100.
    assert learner.online(torch.tensor([[2.0]])).tolist() == [[98, 102]]
    for typed in ("network.width=16", "network.width=128", "network.layer_norm=true"):
        weight = trained(*TINY, "network.dueling=true", typed).active.online.layers[-1].weight
        assert [part.any().item() for rows in weight.split(2) for part in rows.chunk(2, 1)] == [
            True,
            False,
            False,
            True,
        ]


def test_a_twin_stays_identical_with_all_of_them():
    typed = "agent.n_step=3 replay.priority_exponent=0.6 network.dueling=true agent.rescale=true"
    typed += " optimizer.clip_norm=1"
    assert_null_control(trained(*TINY, *typed.split(), "agent.reset_period=100", "passive.twin=true"))


def test_an_episodes_cap_can_be_stored_as_terminal():
    typed = *TINY, "env=mountaincar", "trainer.iterations=1"
    for cap, expected in (("false", 1), ("true", 0)):
        pair = trained(*typed, f"env.terminal_cap={cap}")
        batch = pair.make_update().batch(pair.replay.gather(np.array([28, 29])))
        assert batch.discount(1).tolist() == [1, expected]
