"""MinAtar (Young and Tian, 2019), with all six actions and difficulty ramping."""

import numpy as np

from tandemrl.envs.base import DEFAULT_EPISODE_CAP, Env, Space, Step
from tandemrl.settings import Count, Fraction
from tandemrl.utils.games import MINATAR, canonical_name


class MinAtar(Env):
    def __init__(
        self,
        game: str,
        *,
        max_episode_steps: Count | None = DEFAULT_EPISODE_CAP,
        sticky_actions: Fraction = 0.1,
        terminal_cap: bool = False,
    ) -> None:
        from minatar import Environment  # Slow: it loads matplotlib and seaborn.

        super().__init__(
            DEFAULT_EPISODE_CAP if max_episode_steps is None else max_episode_steps,
            sticky_actions,
            terminal_cap,
        )
        self._game = Environment(canonical_name(game, MINATAR, key="env.game"), sticky_actions)
        self._game.seed(0)  # From here on, the game and its sticky actions share one generator.
        self.space = Space(
            frame=tuple(self._game.state_shape()),
            dtype="bool",
            actions=6,
            episode_cap=self.max_episode_steps,
            from_paper=True,
        )

    def _reset(self, seed: int | None) -> np.ndarray:
        if seed is not None:
            self._game.random.seed(seed % 2**32)
        self._game.last_action = 0  # Or a sticky action would leak from the previous episode.
        self._game.reset()
        return self._game.state()

    def _step(self, action: int) -> Step:
        reward, terminated = self._game.act(action)
        return self._game.state(), float(reward), not terminated, bool(terminated)
