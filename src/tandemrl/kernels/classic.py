"""CartPole (Barto et al., 1983), Acrobot (Sutton and Barto, 2018) and MountainCar (Moore, 1990).

They are written from their equations, with Gymnasium's constants, and tested against it step by step.
"""

import math
from typing import NamedTuple

from tandemrl.kernels import Array, exact_kernel
from tandemrl.kernels.random import uniform

CARTPOLE, ACROBOT, MOUNTAINCAR = range(3)
# In a state, after at most four coordinates.
LAST_ACTION = 4
_Four = tuple[float, float, float, float]


class Task(NamedTuple):
    """`state` is float64, and `observation` is the float32 one that belongs to it."""

    kind: int
    sticky_actions: float
    state: Array
    observation: Array


@exact_kernel
def reset(task: Task, seed: int) -> None:
    state = task.state
    if task.kind == MOUNTAINCAR:
        state[0], state[1] = -0.6 + 0.2 * uniform(seed, 0), 0.0
    else:
        for index in range(4):
            state[index] = (0.05 if task.kind == CARTPOLE else 0.1) * (2 * uniform(seed, index) - 1)
    state[LAST_ACTION] = -1
    _observe(task)


@exact_kernel
def step(task: Task, seed: int, age: int, action: int) -> tuple[float, bool]:
    """The reward, and whether the episode has terminated. It began with `seed`, `age` steps ago."""
    state = task.state
    if task.sticky_actions and age and uniform(seed, 4 + age) < task.sticky_actions:
        action = int(state[LAST_ACTION])
    state[LAST_ACTION] = action
    if task.kind == CARTPOLE:
        reward, terminated = 1.0, _push_cart(state, 10.0 if action else -10.0)
    elif task.kind == ACROBOT:
        terminated = _swing(state, action - 1.0)
        reward = 0.0 if terminated else -1.0
    else:
        reward, terminated = -1.0, _drive(state, action - 1.0)
    _observe(task)
    return reward, terminated


@exact_kernel
def _observe(task: Task) -> None:
    state, seen = task.state, task.observation
    if task.kind == ACROBOT:
        for joint in range(2):
            seen[2 * joint], seen[2 * joint + 1] = math.cos(state[joint]), math.sin(state[joint])
            seen[4 + joint] = state[2 + joint]
    else:
        for index in range(len(seen)):
            seen[index] = state[index]


@exact_kernel
def _push_cart(state: Array, force: float) -> bool:
    """An Euler step of 0.02 s. The cart weighs 1, and the pole 0.1, with its centre at 0.5."""
    cos, sin, spin = math.cos(state[2]), math.sin(state[2]), state[3]
    push = (force + 0.05 * spin * spin * sin) / 1.1
    turn = (9.8 * sin - cos * push) / (0.5 * (4 / 3 - 0.1 * cos * cos / 1.1))
    state[0] += 0.02 * state[1]
    state[1] += 0.02 * (push - 0.05 * turn * cos / 1.1)
    state[2] += 0.02 * spin
    state[3] += 0.02 * turn
    return abs(state[0]) > 2.4 or abs(state[2]) > math.radians(12)


@exact_kernel
def _drive(state: Array, throttle: float) -> bool:
    speed = min(max(state[1] + (0.001 * throttle - 0.0025 * math.cos(3 * state[0])), -0.07), 0.07)
    position = min(max(state[0] + speed, -1.2), 0.6)
    state[0], state[1] = position, 0.0 if position == -1.2 and speed < 0 else speed
    return position >= 0.5 and state[1] >= 0


@exact_kernel
def _swing(state: Array, torque: float) -> bool:
    """A Runge-Kutta step of 0.2 s."""
    start = state[0], state[1], state[2], state[3]
    k1 = _rates(start, start, 0.0, torque)
    k2 = _rates(start, k1, 0.1, torque)
    k3 = _rates(start, k2, 0.1, torque)
    k4 = _rates(start, k3, 0.2, torque)
    for index in range(4):
        state[index] += 0.2 / 6 * (k1[index] + 2 * k2[index] + 2 * k3[index] + k4[index])
    for joint in range(2):
        while abs(state[joint]) > math.pi:
            state[joint] -= math.copysign(2 * math.pi, state[joint])
        limit = (9 if joint else 4) * math.pi
        state[2 + joint] = min(max(state[2 + joint], -limit), limit)
    return -math.cos(state[0]) - math.cos(state[0] + state[1]) > 1


@exact_kernel
def _rates(start: _Four, slope: _Four, time: float, torque: float) -> _Four:
    """The derivatives at `start + time * slope`. Each link has length, mass and inertia 1."""
    upper, lower = start[0] + time * slope[0], start[1] + time * slope[1]
    upper_spin, lower_spin = start[2] + time * slope[2], start[3] + time * slope[3]
    cos, sin = math.cos(lower), math.sin(lower)
    inertia, coupling = 3.5 + cos, 1.25 + 0.5 * cos
    lower_pull = 4.9 * math.sin(upper + lower)
    pull = 14.7 * math.sin(upper) + lower_pull - sin * lower_spin * (0.5 * lower_spin + upper_spin)
    free = torque + coupling / inertia * pull - 0.5 * upper_spin * upper_spin * sin - lower_pull
    lower_turn = free / (1.25 - coupling * coupling / inertia)
    return upper_spin, lower_spin, -(coupling * lower_turn + pull) / inertia, lower_turn
