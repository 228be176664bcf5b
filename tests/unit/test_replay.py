"""The ring against a list that stores whole observations."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tandemrl.envs import Atari, Space
from tandemrl.replay import Batch, Encoder, Replay
from tandemrl.replay.frames import DeviceFrames, HostFrames, PackedFrames

CPU = torch.device("cpu")
OUTCOMES = {"go": (True, False), "life": (False, False), "cap": (True, True), "end": (False, True)}
steps = st.lists(
    st.tuples(st.integers(0, 2), st.integers(-3, 3), st.sampled_from(["go"] * 5 + list(OUTCOMES))),
    min_size=1,
    max_size=60,
)


def play(script, stack, capacity, kind=HostFrames):
    """Every frame is a new number. Returns the ring, the list, and the current observation."""
    space = Space((1, 1) if stack > 1 else (1,), "float32", 3, stack=stack)
    replay, naive = Replay(space, capacity, device=CPU, discounts=[0.5], reward_clip=2), []
    if kind is not HostFrames:
        replay.frames, replay.ring = kind(space, capacity + stack + 1, CPU), None
        replay.frames.write(capacity + stack, np.zeros(space.frame, np.float32))
    numbers = iter(range(1, 999))

    def array(frames):
        return np.array(frames, np.float32).reshape(-1, *space.frame[stack == 1 :])

    frames = [0] * (stack - 1) + [next(numbers)]
    replay.observe(array(frames))
    for action, reward, outcome in script:
        following = [*frames[1:], next(numbers)]
        replay.add(action, array(following), reward, *OUTCOMES[outcome])
        naive.append((frames, action, max(-2, min(2, reward)), *OUTCOMES[outcome], following))
        frames = following
        if OUTCOMES[outcome][1]:
            frames = [0] * (stack - 1) + [next(numbers)]
            replay.observe(array(frames))
    return replay, naive, array(frames)


def naive_return(naive):
    if not naive:
        return None
    (_, _, reward, continues, ended, _), *rest = naive
    later = 0 if ended else naive_return(rest)
    return None if later is None else reward + 0.5 * continues * later


def assert_holds(replay, naive, window):
    numbers = range(max(0, len(naive) - window), len(naive))
    batch = Batch(replay.gather(np.array(numbers)), Encoder(replay.space, CPU), [0.5])
    (next_action, has_next), (returns, has_return) = batch.next_action(), batch.monte_carlo_return(0.5)
    for row, number in enumerate(numbers):
        frames, action, reward, continues, ended, following = naive[number]
        assert batch.observation[row].flatten().tolist() == frames
        assert batch.next_observation[row].flatten().tolist() == following
        assert (batch.action[row], batch.reward[row], batch.discount(0.5)[row]) == (
            action,
            reward,
            continues / 2,
        )
        follows = not ended and number + 1 < len(naive)
        assert has_next[row] == (follows or not continues)
        assert not follows or next_action[row] == naive[number + 1][1]
        expected = naive_return(naive[number:])
        assert has_return[row] == (expected is not None)  # Never for an unfinished episode.
        assert abs(returns[row] - (expected or 0)) < 1e-6


@given(steps, st.sampled_from([1, 4]), st.integers(1, 25))
@pytest.mark.parametrize("kind", [HostFrames, DeviceFrames, PackedFrames])
def test_ring_equals_a_naive_list(kind, script, stack, capacity):
    replay, naive, _ = play(script, stack, capacity, kind)
    assert len(replay) == min(capacity, len(script))
    assert_holds(replay, naive, capacity)


@given(steps, st.sampled_from([1, 4]), st.integers(1, 25), st.integers(1, 25), st.integers(1, 30))
def test_exported_chunks_rebuild_a_ring_of_any_smaller_size(script, stack, capacity, smaller, length):
    replay, naive, observation = play(script, stack, capacity)
    smaller = min(smaller, capacity)
    rebuilt = Replay(replay.space, smaller, device=CPU, discounts=[0.5])
    for start in range(replay.oldest_needed(capacity), replay.count, length):
        rebuilt.extend(replay.export(start, min(start + length, replay.count)))
    rebuilt.observe(observation)
    assert_holds(rebuilt, naive, smaller)


def test_a_window_samples_its_newest_transitions_evenly():
    replay, _, _ = play([(0, 0, "go")] * 30, 1, 20)
    frames = replay.sample(np.arange(10) / 10 + 0.01, 5).frames
    assert frames[:, 0, 0].tolist() == [30, 30, 29, 29, 28, 28, 27, 27, 26, 26]


def test_an_atari_transition_takes_at_most_7200_bytes():
    replay = Replay(Space((84, 84), "uint8", 18, stack=4), 5000, device=CPU, discounts=[0.99])
    observation = np.zeros((4, 84, 84), np.uint8)
    for step in range(1, 6001):
        replay.add(0, observation, 0, True, ended=step % 120 == 0)  # As short as random Breakout.
    assert replay.nbytes / 5000 <= 7200


@pytest.mark.parametrize("game", ["breakout", "pong", "seaquest", "space_invaders"])
def test_packed_atari_frames_are_exact_and_a_transition_takes_at_most_1500_bytes(game):
    env, random = Atari(game), np.random.default_rng(0)
    raw, packed = (Replay(env.space, 400, device=CPU, discounts=[0.99], packed=on) for on in (False, True))
    ended = True
    for action in random.integers(env.space.actions, size=500).tolist():
        start = env.reset(0) if ended else None
        *_, ended = step = env.step(action)
        for replay in (raw, packed):
            if start is not None:
                replay.observe(start)
            replay.add(action, *step)
    numbers = np.arange(100, 500)
    assert torch.equal(packed.gather(numbers).frames, raw.gather(numbers).frames)
    assert packed.nbytes / 400 <= 1500
