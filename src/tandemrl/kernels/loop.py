"""Whole stretches of play and learning, each in one call. These loops only compose the other kernels, so
they give the very bits that calling those one by one from Python does.
"""

from typing import NamedTuple

import numpy as np

from tandemrl.kernels import Array, classic, dense, exact_kernel, ring
from tandemrl.kernels.elementwise import adam
from tandemrl.kernels.losses import regression
from tandemrl.kernels.random import bits, fill_uniform, random_action
from tandemrl.kernels.ring import ACTION, CONTINUES, NEXT_ACTION, REWARD, copy

Q_LEARNING, SARSA, MONTE_CARLO = range(3)
# A learner's outputs on a batch.
ONLINE, NEXT_ONLINE, NEXT_TARGET = range(3)
# A player's counters: the replay's transitions, the number of the episode's first, its seed and its steps.
COUNT, EPISODE_START, SEED, AGE = range(4)


class Player(NamedTuple):
    """An agent in one environment. Epsilon falls from `epsilon[0]` to `epsilon[1]` between the two `decay`
    steps. `keys` are those of its exploration and of its episodes' seeds.
    """

    actor: dense.Actor
    task: classic.Task
    actions: int
    cap: int
    terminal_cap: bool
    epsilon: tuple[float, float]
    decay: tuple[int, int]
    keys: tuple[int, int]
    counters: Array


class Rule(NamedTuple):
    """A regression on a target. `policy` is the output that chooses the next action.

    Attributes:
        computes: Whether the learner's NEXT_ONLINE and NEXT_TARGET outputs are read, by itself or by others.
        from_active: Whether the next action, and whether its value, are the active learner's.
        returns: The table's column with the returns for its discount.
    """

    kind: int
    policy: int
    computes: tuple[bool, bool]
    from_active: tuple[bool, bool]
    gamma: np.float32
    returns: int
    limit: float
    scale: float


class Learner(NamedTuple):
    """A dense network with Adam, whose settings are `adam`: the learning rate, both betas and epsilon.

    Attributes:
        tensors: The online and target weights, the gradient, and Adam's mean, square and count.
        trained: Where the weights that learn begin.
        samples: The positions of those of a stretch's samples that it steps on.
        outputs: [updates or 1, 3, actions, row] for each update of the stretch, or only the latest.
        losses: [updates, samples, 2] each step's loss, and the share of the batch that it covers.
        snapshots: The online weights before each update at which the diagnostics are due.
    """

    tensors: tuple[Array, Array, Array, Array, Array, Array]
    layout: Array
    rule: Rule
    adam: tuple[float, float, float, float]
    trained: int
    tau: np.float32
    target_period: int
    samples: Array
    outputs: Array
    losses: Array
    snapshots: Array
    # Room: for `dense`; for each item's reward, discount and next value; its action; whether it is usable.
    units: Array
    flow: Array
    d_outputs: Array
    numbers: Array
    action: Array
    usable: Array


class Stretch(NamedTuple):
    """The updates of a stretch, with their raw samples, which `scale` and `offset` turn into inputs.

    Attributes:
        steps: [updates] the agent step of each.
        snapshot: [updates] where the diagnostics' snapshot goes, or -1.
        draws: [samples, 3] the key of each sample's random numbers, its window and its n steps.
        gammas: [samples] the discount within those steps.
        frames: [updates, samples, B, 2, features]
        table: [updates, samples, B, columns]
    """

    steps: Array
    snapshot: Array
    draws: Array
    gammas: Array
    frames: Array
    table: Array
    scale: Array
    offset: Array
    # Room for one sample's random numbers, transitions and rows.
    uniform: Array
    numbers: Array
    slots: Array


class Piece(NamedTuple):
    """Of a stretch: the agent steps from `start` to `stop`, with the updates `first` to `last - 1`."""

    start: int
    stop: int
    first: int
    last: int


@exact_kernel
def lead(
    player: Player, replay: ring.Ring, active: Learner, stretch: Stretch, piece: Piece, played: Array
) -> None:
    """The active side's part of `piece`. `played` gets its actions."""
    step = piece.start
    for update in range(piece.first, piece.last):
        play(player, replay, step, stretch.steps[update], played[step - piece.start :])
        draw_and_learn(replay, player.counters[COUNT], active, stretch, update, step)
        step = stretch.steps[update]
    play(player, replay, step, piece.stop, played[step - piece.start :])
    sync_target(active, step, piece.stop)


@exact_kernel
def play(player: Player, replay: ring.Ring, start: int, stop: int, played: Array) -> None:
    counters, task, table = player.counters, player.task, replay.table
    (first, last), (begin, end) = player.epsilon, player.decay
    for step in range(start, stop):
        count, epsilon = counters[COUNT], last
        if step < end:
            epsilon = first if step <= begin else first + (last - first) * (step - begin) / (end - begin)
        action, reward, terminated = _act(
            player, counters[SEED], counters[AGE], player.keys[0], count, epsilon
        )
        played[step - start] = action
        counters[COUNT], counters[AGE] = count + 1, counters[AGE] + 1
        capped, age = counters[AGE] >= player.cap, count - counters[EPISODE_START]
        continues = not (terminated or (capped and player.terminal_cap))
        ring.add(table, count, age, action, reward, continues, terminated or capped, replay.reward_clip)
        if terminated or capped:
            copy(task.observation, replay.last_frames[count % len(table)])
            oldest = max(counters[EPISODE_START], count + 2 - len(table))
            ring.fill_returns(table, oldest, count + 1, replay.discounts)
            counters[EPISODE_START], counters[SEED], counters[AGE] = (
                count + 1,
                bits(player.keys[1], count + 1),
                0,
            )
            classic.reset(task, counters[SEED])
        copy(task.observation, replay.frames[(count + 1) % len(table)])


@exact_kernel(inline="always")
def _act(
    player: Player, seed: int, age: int, key: int, position: int, epsilon: float
) -> tuple[int, float, bool]:
    action = random_action(key, position, epsilon, player.actions)
    if action < 0:
        action = dense.greedy(player.actor, player.task.observation)
    reward, terminated = classic.step(player.task, seed, age, action)
    return action, reward, terminated


@exact_kernel
def evaluate(player: Player, first: int, steps: int, returns: Array) -> tuple[int, int, int]:
    """Play episodes from number `first` on, until they add up to `steps` or fill `returns`.

    Returns how many episodes and steps were played, and how many episodes the cap cut.
    """
    episodes = played = cut = 0
    while played < steps and episodes < len(returns):
        seed = bits(player.keys[1], first + episodes)
        classic.reset(player.task, seed)
        key, score, age, terminated = bits(seed, -1), 0.0, 0, False
        while age < player.cap and not terminated:
            _, reward, terminated = _act(player, seed, age, key, age, player.epsilon[1])
            score, age = score + reward, age + 1
        returns[episodes] = score
        episodes, played, cut = episodes + 1, played + age, cut + (not terminated)
    return episodes, played, cut


@exact_kernel
def draw_and_learn(
    replay: ring.Ring, count: int, active: Learner, stretch: Stretch, update: int, step: int
) -> None:
    """One update, from a replay of `count` transitions. The active learner has followed up to `step`."""
    now = stretch.steps[update]
    for sample in range(len(stretch.draws)):
        key, window, steps = stretch.draws[sample, 0], stretch.draws[sample, 1], stretch.draws[sample, 2]
        fill_uniform(key, now, stretch.uniform)
        ring.choose(stretch.uniform, count, window, stretch.numbers)
        rows, gamma = stretch.table[update, sample], stretch.gammas[sample]
        ring.gather_rows(replay.table, count, stretch.numbers, steps, gamma, rows, stretch.slots)
        ring.gather_frames(replay, stretch.slots, stretch.frames[update, sample])
    follow(active, active.outputs, stretch, Piece(step, now, update, update + 1))


@exact_kernel
def follow(learner: Learner, active: Array, stretch: Stretch, piece: Piece) -> None:
    """One learner's updates and target copies in `piece`. `active` are the active learner's `outputs`."""
    online, target, synced = learner.tensors[0], learner.tensors[1], piece.start
    for update in range(piece.first, piece.last):
        sync_target(learner, synced, stretch.steps[update] - 1)
        synced = stretch.steps[update] - 1
        if stretch.snapshot[update] >= 0:
            copy(online, learner.snapshots[stretch.snapshot[update]])
        own, theirs = learner.outputs[update % len(learner.outputs)], active[update % len(active)]
        for index in range(len(learner.samples)):
            loss, share = _learn(learner, stretch, update, learner.samples[index], own, theirs)
            learner.losses[update, index, 0], learner.losses[update, index, 1] = loss, share
        if learner.tau and len(learner.samples):
            for index in range(len(online)):
                target[index] += learner.tau * (online[index] - target[index])
    sync_target(learner, synced, piece.stop)


@exact_kernel
def sync_target(learner: Learner, after: int, until: int) -> None:
    """Copy the online weights to the target network if that is due at a step between the two."""
    period = learner.target_period
    if len(learner.samples) and not learner.tau and until // period > after // period:
        copy(learner.tensors[0], learner.tensors[1])


@exact_kernel
def _learn(
    learner: Learner, stretch: Stretch, update: int, sample: int, own: Array, active: Array
) -> tuple[float, float]:
    online, target, gradient, mean, square, count = learner.tensors
    rule, layout, units, numbers = learner.rule, learner.layout, learner.units, learner.numbers
    frames, table = stretch.frames[update, sample], stretch.table[update, sample]
    if rule.computes[0] or rule.computes[1]:
        _encode(frames, 1, stretch.scale, stretch.offset, units)
    if rule.computes[0]:
        dense.forward(online, layout, units, own[NEXT_ONLINE])
    if rule.computes[1]:
        dense.forward(target, layout, units, own[NEXT_TARGET])
    _encode(frames, 0, stretch.scale, stretch.offset, units)
    dense.forward(online, layout, units, own[ONLINE])
    choosing = (active if rule.from_active[0] else own)[rule.policy]
    valuing = (active if rule.from_active[1] else own)[NEXT_TARGET]
    _read_targets(rule, table, choosing, valuing, numbers, learner.action, learner.usable)
    q, d_q = own[ONLINE], learner.d_outputs
    results = regression(
        q, learner.action, numbers[0], numbers[1], numbers[2], learner.usable, rule.limit, rule.scale, d_q
    )
    at = learner.trained
    if at < len(online):
        dense.backward(online, layout, units, learner.d_outputs, learner.flow, gradient)
        count[0] += 1
        adam(online[at:], gradient[at:], mean[at:], square[at:], count[0], learner.adam)
    return results


@exact_kernel
def _encode(frames: Array, time: int, scale: Array, offset: Array, units: Array) -> None:
    for feature in range(frames.shape[2]):
        factor, shift = scale[feature], offset[feature]
        for item in range(len(frames)):
            units[feature, item] = np.float32(frames[item, time, feature]) * factor + shift


@exact_kernel
def _read_targets(
    rule: Rule, table: Array, choosing: Array, valuing: Array, numbers: Array, action: Array, usable: Array
) -> None:
    """Fill `numbers` with each item's reward, discount and next value."""
    size = len(table)
    for item in range(size):
        action[item], usable[item] = int(table[item, ACTION]), True
        numbers[0, item], numbers[1, item] = table[item, REWARD], table[item, CONTINUES] * rule.gamma
    if rule.kind == Q_LEARNING:
        highest, value = numbers[3], numbers[2]
        for item in range(size):
            highest[item], value[item] = choosing[0, item], valuing[0, item]
        for other in range(1, len(choosing)):
            for item in range(size):
                score, kept, offered = choosing[other, item], value[item], valuing[other, item]
                value[item] = offered if score > highest[item] else kept
                highest[item] = max(highest[item], score)
    elif rule.kind == SARSA:
        for item in range(size):
            following = int(table[item, NEXT_ACTION])
            numbers[2, item] = valuing[max(following, 0), item]
            usable[item] = following >= 0 or table[item, CONTINUES] == 0
    else:
        for item in range(size):
            usable[item] = not np.isnan(table[item, rule.returns])
            numbers[0, item] = table[item, rule.returns] if usable[item] else 0
            numbers[1, item] = numbers[2, item] = 0
