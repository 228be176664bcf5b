"""Choosing actions."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from tandemrl.algorithms import Algorithm
from tandemrl.envs import Env
from tandemrl.kernels.random import random_action
from tandemrl.networks import QNetwork
from tandemrl.networks.passes import Passes
from tandemrl.networks.recurrent import CUE, RecurrentNetwork
from tandemrl.replay import Encoder

Rows = Sequence[np.ndarray] | np.ndarray
# Plays some of an evaluation's episodes, given the first one's number, and the steps and episodes that are
# still wanted. Returns their returns, their steps, and how many the cap cut.
PlayEpisodes = Callable[[int, float, float], tuple[list[float], int, int]]


def explore(key: int, step: int, epsilon: float, actions: int) -> int | None:
    """A uniformly random action with probability `epsilon`, else None. It depends on `key` and `step`."""
    action = random_action(key, step, float(epsilon), actions)
    return None if action < 0 else action


def remember(memory: np.ndarray, action: int, reward: float) -> None:
    """Tell one episode's memory, if it has any, what was done and what that paid."""
    if memory.size:
        memory[-CUE:] = action + 1, reward


class Policy:
    """Greedy actions under a network's current weights.

    An episode's memory is `memory_size` float32 numbers, which start at zero.
    """

    name = "torch"

    def __init__(self, passes: Passes, encoder: Encoder, algorithm: Algorithm) -> None:
        self._passes, self._encoder, self._algorithm = passes, encoder, algorithm
        self._network: QNetwork = passes.networks["online"]
        self._device, self.memory_size = self._network.flat.device, self._network.memory_size

    def action(self, observation: np.ndarray) -> int:
        return self._greedy(observation[None])[0]

    def actions(self, observations: Rows, memories: Rows = ()) -> list[int]:
        """`memories` take the observations in. After the step, `remember` its outcome."""
        return self._greedy(np.array(observations))

    def episodes(self, env: Env, key: int, epsilon: float) -> PlayEpisodes | None:
        """A faster way to play the evaluation with that `key`, if this policy has one for `env`."""
        return None

    @torch.no_grad()
    def values(self, observations: Tensor) -> Tensor:
        """[B, A] scores from raw observations that are on the device."""
        return self.scores(self._passes.online(self._encoder(observations)))

    def scores(self, outputs: Tensor) -> Tensor:
        """[B, A] numbers, of which the greedy action has the highest, from the last layer's outputs."""
        readout, algorithm = self._network.readout, self._algorithm
        return algorithm.scores(algorithm.action_values(readout.values(outputs)), readout.by_head(outputs))

    def _greedy(self, observations: np.ndarray) -> list[int]:
        return self.values(torch.from_numpy(observations).to(self._device)).argmax(-1).tolist()


class RecurrentPolicy(Policy):
    _network: RecurrentNetwork

    @torch.no_grad()
    def actions(self, observations: Rows, memories: Rows = ()) -> list[int]:
        raw, before = (torch.from_numpy(np.array(each)).to(self._device) for each in (observations, memories))
        outputs, states = self._network.step(self._encoder(raw), before)
        for memory, state in zip(memories, states.cpu().numpy(), strict=True):
            memory[:-CUE] = state
        return self.scores(outputs).argmax(-1).tolist()
