"""Evaluation on whole episodes, played side by side."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tandemrl.acting.policy import PlayEpisodes, Policy, explore, remember
from tandemrl.envs import Env
from tandemrl.kernels.random import bits
from tandemrl.utils.seeding import derive_seed

MAX_SIDE_BY_SIDE = 32
# Seeding a slow environment costs about as much as this many calls of a network.
CALLS_PER_SLOW_SEED = 450
_TYPICAL_SLOW_EPISODE = 1000
_MOST_KEPT = 2048


class Evaluation(NamedTuple):
    """`visited` holds evenly spaced observations, if asked for. `cut` counts episodes that the cap cut."""

    returns: list[float]
    steps: int
    visited: list[np.ndarray]
    cut: int = 0


@dataclass(slots=True)
class _Episode:
    env: Env
    observation: np.ndarray
    exploration: int
    memory: np.ndarray
    offset: int
    score: float = 0.0
    steps: int = 0
    cut: bool = False
    visited: list[np.ndarray] = field(default_factory=list)


class Evaluator:
    """Plays episodes 0, 1, 2, ... until they add up to a number of steps, and finishes the last.

    Whether an episode counts depends only on the lengths of those started before it, never on its own.
    So the result is that of playing them one after another, and short episodes are not favoured.

    Attributes:
        progress: The steps played and the steps wanted, during an evaluation. The last episode may overshoot.
    """

    def __init__(self, make_env: Callable[[], Env], *, seed: int, epsilon: float) -> None:
        self._make_env, self._seed, self._epsilon = make_env, seed, epsilon
        self._envs: list[Env] = []
        self.progress: tuple[int, float] | None = None

    def run(
        self,
        policy: Policy,
        *,
        iteration: int,
        steps: float = math.inf,
        most_episodes: float = math.inf,
        keep_visited: bool = False,
        parallel: bool = False,
        watch: Callable[[Env, np.ndarray, float], None] | None = None,
        interrupted: Callable[[], bool] = lambda: False,
    ) -> Evaluation | None:
        """Episode seeds depend on `iteration`, not on the agent. Returns None if `interrupted`.

        `watch` is shown each step's environment, observation and score so far.
        """
        first, key = self._env(0), derive_seed(self._seed, "evaluation", iteration)
        if not (keep_visited or watch) and (play := policy.episodes(first, key, self._epsilon)):
            return self._one_after_another(play, steps, most_episodes, interrupted)
        step_all = (type(first) if parallel else Env).step_in_parallel
        width = MAX_SIDE_BY_SIDE
        if first.slow_to_seed:
            expected = min(steps, most_episodes * _TYPICAL_SLOW_EPISODE)
            width = min(width, math.ceil(math.sqrt(expected / CALLS_PER_SLOW_SEED)))  # The least total cost.
        spacing = 1 + steps // _MOST_KEPT
        episodes: list[_Episode] = []
        running: list[_Episode] = []
        idle: list[Env] = []
        played, may_start = 0, True
        while True:
            while may_start and len(running) < width and _expected(played, episodes, running) < steps:
                if len(episodes) >= most_episodes:
                    break
                seed = bits(key, len(episodes))
                used = bool(idle)
                env = idle.pop() if used else self._env(len(running))
                observation = env.reset(None if used and env.slow_to_seed else seed)
                memory = np.zeros(policy.memory_size, np.float32)
                episodes.append(_Episode(env, observation, bits(seed, -1), memory, seed))
                running.append(episodes[-1])
            if not running:
                visited = [observation for episode in episodes for observation in episode.visited]
                self.progress = None
                cut = sum(episode.cut for episode in episodes)
                return Evaluation([episode.score for episode in episodes], played, visited, cut)
            self.progress = played, steps
            if interrupted():
                self.progress = None
                return None
            if keep_visited:
                for episode in running:
                    if (episode.steps + episode.offset) % spacing == 0 and len(episode.visited) < _MOST_KEPT:
                        episode.visited.append(episode.observation)
            memories = [episode.memory for episode in running] if policy.memory_size else ()
            actions = policy.actions([episode.observation for episode in running], memories)
            for index, episode in enumerate(running):
                action = explore(episode.exploration, episode.steps, self._epsilon, first.space.actions)
                if action is not None:
                    actions[index] = action
            played += len(running)
            stepped, running = running, []
            outcomes = step_all([episode.env for episode in stepped], actions)
            for episode, action, outcome in zip(stepped, actions, outcomes, strict=True):
                episode.observation, reward, _, ended = outcome
                episode.score += reward
                episode.steps += 1
                if memories:
                    remember(episode.memory, action, reward)
                if watch:
                    watch(episode.env, episode.observation, episode.score)
                if ended:
                    episode.cut = episode.env.was_cut
                    idle.append(episode.env)
                else:
                    running.append(episode)
            may_start = len(running) < len(stepped)
            # Drop episodes that the earlier ones have made unnecessary.
            while played - episodes[-1].steps >= steps:
                dropped = episodes.pop()
                played -= dropped.steps
                if running and running[-1] is dropped:
                    running.pop()

    def _one_after_another(
        self, play: PlayEpisodes, steps: float, most_episodes: float, interrupted: Callable[[], bool]
    ) -> Evaluation | None:
        returns: list[float] = []
        played = cut = 0
        while played < steps and len(returns) < most_episodes:
            self.progress = played, steps
            if interrupted():
                self.progress = None
                return None
            scores, length, capped = play(len(returns), steps - played, most_episodes - len(returns))
            returns += scores
            played, cut = played + length, cut + capped
        self.progress = None
        return Evaluation(returns, played, [], cut)

    def _env(self, index: int) -> Env:
        if index == len(self._envs):
            self._envs.append(self._make_env())
        return self._envs[index]

    def close(self) -> None:
        while self._envs:
            self._envs.pop().close()


def _expected(played: int, episodes: list[_Episode], running: list[_Episode]) -> float:
    """A guess at the steps played once the running episodes are over. It affects speed only."""
    if not running:
        return played
    finished = len(episodes) - len(running)
    typical = min(running[0].env.max_episode_steps, played / finished if finished else math.inf)
    return played + sum(max(0, typical - episode.steps) for episode in running)
