"""Greedy actions from the CPU's kernels, for algorithms that act on the mean of an action's outputs."""

import math

import numpy as np

from tandemrl.acting.policy import PlayEpisodes, Policy
from tandemrl.algorithms import Algorithm
from tandemrl.envs import ClassicControl, Env
from tandemrl.execution.cpu.passes import aligned, dense_layouts, scaling
from tandemrl.kernels import dense, loop
from tandemrl.kernels.definitions import stands_in
from tandemrl.networks.passes import Passes
from tandemrl.replay import Encoder

# A call of the compiled evaluation lasts a few hundredths of a second, so that a run can stop at once.
# The environment's own step costs about as much as `_PRODUCTS_A_STEP`.
_PRODUCTS_A_CALL, _PRODUCTS_A_STEP, _EPISODES_A_CALL = 4 * 10**8, 2000, 4096


class DensePolicy(Policy):
    """For a dense network, in one call."""

    name = "kernel"

    def __init__(self, passes: Passes, encoder: Encoder, algorithm: Algorithm) -> None:
        super().__init__(passes, encoder, algorithm)
        network, space = self._network, encoder.space
        layout = dense_layouts(network)[0]
        layout[-1, 3] = network.readout.per_action
        scale, offset = scaling(space)
        room = aligned(3, int(layout[:, 2:].max()) + dense.WIDTH)
        self._actor = dense.Actor(network.flat.numpy(), layout, network.readout.each, scale, offset, room)

    def _greedy(self, observations: np.ndarray) -> list[int]:
        actions = np.empty(len(observations), np.int64)
        dense.greedy_for_each(self._actor, observations, actions)
        return actions.tolist()

    def player(
        self, env: Env, epsilon: tuple[float, float], decay: tuple[int, int], keys: tuple[int, int]
    ) -> loop.Player | None:
        """This policy in `env`, if the compiled loop can play that."""
        if not (isinstance(env, ClassicControl) and (task := env.equations) and stands_in("compiled loop")):
            return None
        rules = env.space.actions, env.max_episode_steps, env.terminal_cap
        return loop.Player(self._actor, task, *rules, epsilon, decay, keys, np.zeros(4, np.int64))

    def episodes(self, env: Env, key: int, epsilon: float) -> PlayEpisodes | None:
        player, steps_a_call = self.player(env, (epsilon, epsilon), (0, 0), (0, key)), self._steps_a_call
        if player is None or env.max_episode_steps > 20 * steps_a_call:
            return None

        def play(first: int, steps: float, most: float) -> tuple[list[float], int, int]:
            returns = np.empty(int(min(most, _EPISODES_A_CALL)))
            count, played, cut = loop.evaluate(player, first, math.ceil(min(steps, steps_a_call)), returns)
            return returns[:count].tolist(), played, cut

        return play

    @property
    def _steps_a_call(self) -> int:
        return _PRODUCTS_A_CALL // (len(self._actor.flat) + _PRODUCTS_A_STEP)
