"""Gymnasium environments whose true values are known, or that misbehave on request."""

import os
import signal

import gymnasium
import numpy as np
from gymnasium import spaces


class Chain(gymnasium.Env):
    """Three states in a row. Action 1 moves on, and from the last pays 1 and terminates; action 0 quits."""

    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.state = 0
        return 0, {}

    def step(self, action):
        self.state = self.state + 1 if action else 3
        return self.state, float(action and self.state == 3), self.state == 3, False, {}


class Treadmill(gymnasium.Env):
    """One state that pays `reward` at every step. Every fourth step terminates or truncates."""

    observation_space, action_space = spaces.Box(1, 2, (1,)), spaces.Discrete(2, start=5)

    def __init__(self, terminates=False, reward=1.0, fault=None):
        self.terminates, self.reward, self.fault = terminates, reward, fault

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return np.ones(1, np.float32), {}

    def step(self, action):
        assert action in (5, 6)
        if self.fault == "raise":
            raise RuntimeError("the treadmill broke")
        if self.fault == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        self.steps += 1
        over = self.steps == 4
        return np.ones(1, np.float32), self.reward, over and self.terminates, over and not self.terminates, {}


class Lottery(gymnasium.Env):
    """An episode lasts 1 step or 50, with equal chance, and pays 1 a step."""

    observation_space, action_space = spaces.Discrete(1), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.left = self.np_random.choice([1, 50])
        return 0, {}

    def step(self, action):
        self.left -= 1
        return 0, 1.0, self.left == 0, False, {}


class Pictures(gymnasium.Env):
    action_space = spaces.Discrete(3)

    def __init__(self, shape=(40, 40, 3), seeded=True):
        self.observation_space, self.seeded = spaces.Box(0, 255, tuple(shape), np.uint8), seeded

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed if self.seeded else None)
        return self.step(0)[0], {}

    def step(self, action):
        picture = self.np_random.integers(256, size=self.observation_space.shape, dtype=np.uint8)
        return picture, float(action == 1), False, False, {}


for kind in (Chain, Treadmill, Lottery, Pictures):
    gymnasium.register(f"{kind.__name__}-v0", kind)
