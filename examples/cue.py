"""An environment that needs memory: it pays 1 for the action that it showed `delay` steps before."""

import gymnasium
import numpy as np


class Cue(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1, 1, (2,))
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, delay=20):
        self.delay = delay

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue, self.time = self.np_random.integers(2), 0
        return np.array([2 * self.cue - 1, 0], np.float32), {}

    def step(self, action):
        chooses = self.time == self.delay
        self.time += 1
        observation = np.array([0, self.time == self.delay], np.float32)
        return observation, float(chooses and action == self.cue), chooses, False, {}
