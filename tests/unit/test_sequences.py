"""Sequences, memory and n-step targets, against lists and reference values."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from helpers import R2D2, REFERENCE, trained
from hypothesis import given
from hypothesis import strategies as st

from tandemrl import LearnerSpec, ReplaySettings, losses
from tandemrl.algorithms import DQN
from tandemrl.envs import Space
from tandemrl.networks import R2D2 as Recurrent
from tandemrl.networks.lstm import LSTM, plain_unroll
from tandemrl.replay import Encoder, Horizon, SequenceBatch, SequenceReplay
from tandemrl.replay.sequences import SequenceLayout
from tandemrl.tandem.learner import Learner

CPU = torch.device("cpu")


def new_replay(space, *, actors=1, memory=0, **settings):
    grid = SequenceLayout(ReplaySettings(warmup=0, batch_size=1, **settings), actors, space.stack)
    return SequenceReplay(space, grid, memory, device=CPU, reward_clip=None, packed=False)


def read(replay, numbers, horizon, learner=None, weights=None):
    sample = replay.gather(np.array(numbers), horizon, weights)
    sizes = {learner: sample.memories.shape[1]}
    burn_in = replay.layout.settings.burn_in
    return SequenceBatch(sample, Encoder(replay.space, CPU), sizes, burn_in=burn_in, rescales=True)


def close(name, key, value):
    np.testing.assert_allclose(value, REFERENCE[name]["expected"][key], **REFERENCE[name]["tolerance"])


def test_rescaling_matches_the_reference_and_inverts_without_cancelling():
    close("value_rescale", "h", losses.rescale(torch.tensor(REFERENCE["value_rescale"]["inputs"]["x"])))
    y = torch.tensor(REFERENCE["value_rescale_inverse"]["inputs"]["y"])
    close("value_rescale_inverse", "h_inv", losses.unscale(y))
    x = torch.tensor([-1e5, -1e-5, 0, 1e-7, 3.0])
    torch.testing.assert_close(losses.unscale(losses.rescale(x)), x, rtol=1e-5, atol=0)


def test_targets_loss_and_priority_match_the_reference():
    case = REFERENCE["r2d2_n_step_double_q"]
    x, errors = case["inputs"], torch.tensor(case["expected"]["td_error"])
    replay = new_replay(Space((1,), "float32", 3), sequence_length=10)
    steps = [*zip(x["action"], x["reward"], x["discount"], strict=True), (0, 0, 0)]
    for age, (action, reward, discount) in enumerate(steps):
        replay.add(np.zeros((1, 1)), np.array([[action, 0, discount > 0, 0, age, reward]]), None)
    batch = read(replay, [0], Horizon(x["n"], 0.997), weights=np.array([0.5]))
    q, target = torch.tensor(x["q"]), torch.tensor(x["q_target"])
    own = SimpleNamespace(q=q[:-1], next_q=q[batch.following], next_target_q=target[batch.following])
    rule = DQN(loss="half_mse")
    found = rule.errors(batch, own, gamma=0.997)
    np.testing.assert_allclose(found, errors.abs(), **case["tolerance"])
    loss, _ = batch.total(*rule.losses(batch, own, own, gamma=0.997))
    assert loss == pytest.approx(0.5 * errors.square().sum().item() / 2, rel=1e-3)  # Summed over time.
    assert batch.priorities(found).item() == pytest.approx(
        (0.9 * errors.abs().max() + 0.1 * errors.abs().mean()).item(), rel=1e-3
    )


def scripted(outcomes, stack, first):
    """One actor's rows, each with its whole observation. After "cut", the last observation is lost."""
    rows, frames, age = [], [0] * stack, 0
    for outcome in outcomes:
        frames = [*frames[1:], first + len(rows)]
        rows.append({"frames": frames, "age": age, "action": len(rows) % 3, "reward": len(rows) + 1})
        rows[-1] |= {"continues": outcome not in ("end", "life"), "real": outcome != "cut"}
        age += 1
        if outcome in ("end", "cap"):
            frames = [*frames[1:], first + len(rows)]
            rows.append(
                {"frames": frames, "age": age, "action": -1, "reward": 0, "continues": 0, "real": False}
            )
        if outcome in ("end", "cap", "cut"):
            frames, age = [0] * stack, 0
    return rows


@given(
    st.lists(
        st.lists(st.sampled_from(["go"] * 4 + ["end", "cap", "life", "cut"]), min_size=30, max_size=30),
        min_size=2,
        max_size=2,
    ),
    st.sampled_from([1, 4]),
    st.tuples(st.integers(0, 3), st.integers(1, 3), st.integers(0, 3), st.integers(1, 4), st.integers(1, 40)),
    st.booleans(),
)
def test_sequences_equal_slices_of_each_actors_list(scripts, stack, sizes, restored):
    burn_in, period, longer, n, capacity = sizes
    length, streams = period + longer, [scripted(each, stack, 1 + 100 * i) for i, each in enumerate(scripts)]
    space = Space((1, 1) if stack > 1 else (1,), "float32", 3, stack=stack)
    options = {"capacity": capacity, "burn_in": burn_in, "sequence_length": length, "sequence_period": period}
    replay = new_replay(space, actors=2, memory=1, **options)
    for time, row in enumerate(zip(*(stream[:30] for stream in streams), strict=True)):
        table = np.array([[r["action"], 0, r["continues"], 0, r["age"], r["reward"]] for r in row])
        frames = np.array([r["frames"][-1] for r in row], np.float32).reshape(2, *space.frame)
        replay.add(frames, table, None if time % period else np.array([[time], [-time]]))
    if restored:
        replay, old = new_replay(space, actors=2, memory=1, **options), replay
        replay.take_from(old, 0)
    numbers = np.unique(replay.choose(np.linspace(0, 0.999, 99), capacity))
    assert numbers[-1] // 2 * period + burn_in + length in range(30 - period, 30)  # The newest that is whole.
    batch = read(replay, numbers, Horizon(n, 0.5))
    for column, (start, actor) in enumerate(divmod(number, 2) for number in numbers.tolist()):
        rows = streams[actor][start * period :][: burn_in + length + 1]
        assert batch.memories[None][column] == start * period * (1 - 2 * actor)
        assert batch.inputs[:, column].flatten(1).tolist() == [row["frames"] for row in rows]
        for time, row in enumerate(rows[burn_in:-1]):
            index = time * len(numbers) + column
            assert batch.weight[index] == row["real"]
            reward, discount, at = 0, 1, burn_in + time
            while rows[at]["real"] and discount and at < min(burn_in + time + n, len(rows) - 1):
                reward += discount * rows[at]["reward"]
                discount, at = discount * 0.5 * rows[at]["continues"], at + 1
            if row["real"]:
                found = batch.action[index], batch.reward[index], batch.discount(0.5)[index]
                assert found == (row["action"], reward, discount)
                assert batch.next_observation[index].flatten().tolist() == rows[at]["frames"]


@given(st.integers(1, 6), st.integers(1, 5), st.integers(1, 20), st.sampled_from([0.3, 20]))
def test_the_lstm_kernels_equal_the_plain_cell_and_that_equals_torchs(length, rows, units, scale):
    torch.manual_seed(0)
    layer, cell = LSTM(3, units), torch.nn.LSTMCell(3, units)
    layer.xavier(torch.Generator().manual_seed(0))
    inputs, state = scale * torch.randn(length, rows, 3), torch.randn(rows, 2 * units)
    keep, weights = (torch.rand(length, rows) < 0.8).float(), torch.randn(length * rows, units)
    fast, last = layer(inputs.flatten(0, 1), keep, state)
    plain, plain_last = plain_unroll(inputs @ layer.weight.T + layer.bias, layer.recurrent, keep, state)
    torch.testing.assert_close((fast, last), (plain.flatten(0, 1), plain_last), rtol=1e-4, atol=1e-5)
    gradients = [
        torch.autograd.grad((each.view_as(weights) * weights).sum(), layer.learned())
        for each in (fast, plain)
    ]
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)
    cell.weight_ih, cell.bias_ih, cell.weight_hh = layer.learned()
    cell.bias_hh.data.zero_()
    torch.testing.assert_close(
        cell(inputs[0], (state * keep[0, :, None]).chunk(2, 1))[0], plain[0], rtol=1e-4, atol=1e-5
    )


def test_nothing_from_before_an_episodes_start_reaches_its_values_and_burn_in_takes_no_gradient():
    network = Learner(
        LearnerSpec(network=Recurrent(width=8, memory=4)), Space((3,), "float32", 2), seed=0
    ).online
    torch.manual_seed(0)
    inputs, cues, memory, keep = (
        torch.randn(7, 1, 3),
        torch.ones(6, 1, 2),
        torch.randn(1, 10),
        torch.ones(7, 1),
    )
    keep[4] = 0
    outputs = network.unroll(inputs.requires_grad_(), cues, keep, memory, burn_in=2)
    torch.testing.assert_close(outputs[2], network.outputs(inputs[4])[0])
    for changed in (
        (inputs + (torch.arange(7) < 1).view(7, 1, 1), cues, keep, memory),
        (inputs, cues, keep, -memory),
    ):
        other = network.unroll(*changed, burn_in=2)
        assert (other == outputs).all(1).tolist() == [False, False, True, True, True]
    (gradient,) = torch.autograd.grad(outputs.sum(), inputs)
    assert gradient.any(-1).flatten().tolist() == [False, False, *[True] * 5]


@pytest.mark.parametrize("env", ["env=cartpole", "env=minatar"])
def test_each_learner_stores_the_memory_that_its_own_network_unrolls_to(env):
    """While the weights stand still, one sequence leads exactly to the stored start of a later one."""
    pair = trained(*R2D2, env, "agent.update_period=1000", "replay.capacity=300", "passive.network.memory=5")
    others, update = list(pair.source.recurrent_states(pair).values())[1:], pair.make_update()
    first, later = (
        update.batch(pair.replay.gather(np.arange(45) + 3 * k, Horizon(), None, others)) for k in (0, 1)
    )
    assert not first.keep.all()
    for learner in pair.learners.values():
        q, later_q = (learner.outputs(batch).q.view(6, 45, -1) for batch in (first, later))
        torch.testing.assert_close(q[4:], later_q[:2])
        assert later.memories[learner].any()
