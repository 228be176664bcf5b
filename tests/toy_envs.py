"""Gymnasium environments whose true values are known, or that misbehave on request."""

import os
import random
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


class Fixed(gymnasium.Env):
    """Declares `space`, and always gives `observation` and `reward`. An episode lasts `length` steps."""

    action_space = spaces.Discrete(2)

    def __init__(self, space=None, observation=None, reward=1.0, length=1):
        self.observation_space = spaces.Box(0, 1, (2,)) if space is None else space
        self.observation = np.zeros(2, np.float32) if observation is None else observation
        self.reward, self.length = reward, length

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return self.observation, {}

    def step(self, action):
        self.steps += 1
        return self.observation, self.reward, self.steps == self.length, False, {}


class Bet(Fixed):
    """One choice: a sure 1, or 10 half of the time. Clipped to 1, the worse action looks better."""

    def reset(self, *, seed=None, options=None):
        gymnasium.Env.reset(self, seed=seed)
        return np.ones(2, np.float32), {}

    def step(self, action):
        reward = 10.0 * (self.np_random.random() < 0.5) if action else 1.0
        return np.ones(2, np.float32), reward, True, False, {}


class Spoils(Fixed):
    """Its 40th step, which no trial reaches, gives `value` as the reward or in the observation."""

    def __init__(self, what="reward", value="nan"):
        super().__init__(length=50)
        self.what, self.value = what, float(value)

    def step(self, action):
        observation, reward, *rest = super().step(action)
        if self.steps == 40 and self.what == "reward":
            reward = self.value
        elif self.steps == 40:
            observation = np.array([0, self.value])
        return observation, reward, *rest


class Masked(Fixed):
    def step(self, action):
        assert action == 0, "masked action"
        return super().step(action)


class Annotated(Fixed):
    def __init__(self):
        super().__init__(
            spaces.Dict(place=spaces.Discrete(2), note=spaces.Text(5)), {"place": 0, "note": "hello"}
        )


class OldGym(Fixed):
    """Its reset gives the observation alone, and its step one flag. Action 1 runs out of time."""

    def reset(self, *, seed=None, options=None):
        return self.observation

    def step(self, action):
        return self.observation, np.array([2]), True, {"TimeLimit.truncated": action == 1}


class GlobalDraws(Fixed):
    """Draws from a global generator in its constructor, and from step `first` of each episode on."""

    def __init__(self, generator="numpy", first=1):
        super().__init__(length=first + 3)
        self.generator, self.first = generator, first
        self.goal = self.draw()

    def draw(self):
        import torch

        draws = {"numpy": np.random.rand, "random": random.random, "torch": lambda: torch.rand(()).item()}
        return draws[self.generator]()

    def step(self, action):
        _, _, *rest = super().step(action)
        drawn = self.draw() if self.steps >= self.first else 0.0
        return np.array([drawn, self.goal]), drawn * (1 + action), *rest


class Unseeded(Fixed):
    """Shows a number for its episode, which no seed determines, and the steps so far."""

    def __init__(self, length=7):
        super().__init__(spaces.Box(0, np.inf, (2,)), length=length)

    def reset(self, *, seed=None, options=None):
        self.episode, self.steps = np.random.default_rng().random(), 0
        return np.array([self.episode, 0]), {}

    def step(self, action):
        _, *rest = super().step(action)
        return np.array([self.episode, self.steps]), *rest


class Cockpit(gymnasium.Env):
    """An image beside a speed and a gear. It pays for the action that equals the gear."""

    observation_space = spaces.Dict(
        camera=spaces.Box(0, 255, (3, 5, 5), np.uint8), gear=spaces.Discrete(2), speed=spaces.Box(-9, 9, (1,))
    )
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.look(), {}

    def look(self):
        self.gear = self.np_random.integers(2)
        camera = self.np_random.integers(256, size=(3, 5, 5), dtype=np.uint8)
        return {"camera": camera, "gear": self.gear, "speed": self.np_random.uniform(-1, 1, 1)}

    def step(self, action):
        reward = float(action == self.gear)
        return self.look(), reward, self.np_random.random() < 0.3, False, {}


def make_cartpole(limit=None):
    return gymnasium.make("CartPole-v1", max_episode_steps=limit)


for kind in (Chain, Treadmill, Lottery, Pictures):
    gymnasium.register(f"{kind.__name__}-v0", kind)
