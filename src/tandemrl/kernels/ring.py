"""The rows of a replay's ring: writing them, and gathering batches. Transition n lies in row n % rows."""

import math
from typing import NamedTuple

import numpy as np

from tandemrl.kernels import Array, exact_kernel

# The columns of the table. From RETURNS on there is one per discount.
ACTION, REWARD, CONTINUES, ENDED, AGE, RAW_REWARD, NEXT_ACTION, RETURNS = range(8)


class Ring(NamedTuple):
    """A replay of small frames, each as a vector. `last_frames` holds the frames that ended episodes."""

    table: Array
    frames: Array
    last_frames: Array
    discounts: Array
    reward_clip: float


@exact_kernel
def add(
    table: Array, count: int, age: int, action: int, reward: float, continues: bool, ended: bool, clip: float
) -> None:
    """Write transition `count`, which comes `age` steps into its episode."""
    slot = count % len(table)
    row = table[slot]
    row[ACTION], row[REWARD], row[RAW_REWARD] = action, min(max(reward, -clip), clip), reward
    row[CONTINUES], row[ENDED], row[AGE], row[NEXT_ACTION] = continues, ended, age, -1
    for column in range(RETURNS, len(row)):
        row[column] = math.nan
    if age:
        table[slot - 1, NEXT_ACTION] = action


@exact_kernel
def fill_returns(table: Array, start: int, stop: int, discounts: Array) -> None:
    """Of transitions `start` to `stop - 1`, with which an episode has ended."""
    for index in range(len(discounts)):
        value = 0.0
        for number in range(stop - 1, start - 1, -1):
            row = table[number % len(table)]
            value = row[REWARD] + discounts[index] * row[CONTINUES] * value
            row[RETURNS + index] = value


@exact_kernel
def choose(uniform: Array, count: int, window: int, numbers: Array) -> None:
    """One of the newest `window` transitions for each number in [0, 1)."""
    for index in range(len(uniform)):
        numbers[index] = count - 1 - int(uniform[index] * min(window, count))


@exact_kernel
def gather_rows(
    table: Array, count: int, numbers: Array, steps: int, gamma: float, result: Array, slots: Array
) -> None:
    """Each of `numbers`, joined with up to `steps - 1` transitions that follow it in its episode.

    `slots` [2, B] gets the rows of the first and of the last of those.
    """
    rows = len(table)
    lap = count - count % rows
    for index in range(len(numbers)):
        slot = numbers[index] - lap
        slot = slots[0, index] = slots[1, index] = slot + rows if slot < 0 else slot
        for column in range(RETURNS + 1):  # Of a fixed length, so that it becomes one move.
            result[index, column] = table[np.uint64(slot), column]
    for column in range(RETURNS + 1, table.shape[1]):
        for index in range(len(numbers)):
            result[index, column] = table[slots[0, index], column]
    for index in range(len(numbers) if steps > 1 else 0):
        slot, total, factor = slots[0, index], 0.0, 1.0
        for number in range(numbers[index], min(numbers[index] + steps, count)):
            slot = number % rows
            factor *= gamma if number > numbers[index] else 1.0
            total += factor * table[slot, REWARD]
            factor *= table[slot, CONTINUES]
            if table[slot, ENDED] or not table[slot, CONTINUES]:
                break
        result[index, REWARD], result[index, CONTINUES], slots[1, index] = total, factor, slot
        result[index, NEXT_ACTION] = table[slot, NEXT_ACTION]


@exact_kernel
def gather_frames(ring: Ring, slots: Array, result: Array) -> None:
    """Fill `result` [B, 2, features] with the frame before the first of `slots`, and that after the last."""
    table, frames, last_frames = ring.table, ring.frames, ring.last_frames
    for index in range(len(result)):
        first, last = np.uint64(slots[0, index]), np.uint64(slots[1, index])
        following = np.uint64(last + 1 if last + 1 < len(table) else 0)
        copy(frames[first], result[index, 0])
        copy(last_frames[last] if table[last, ENDED] else frames[following], result[index, 1])


@exact_kernel(inline="always")
def copy(source: Array, result: Array) -> None:
    for index in range(len(result)):
        result[index] = source[index]
