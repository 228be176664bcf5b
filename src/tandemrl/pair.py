"""The experiment: one active learner, any number of passive ones, one replay."""

import re
from collections.abc import Callable, Mapping
from contextlib import closing
from typing import Any

import gymnasium
import numpy as np
import torch
from torch import Tensor

from tandemrl.collector import Collector
from tandemrl.envs import Env, Space
from tandemrl.envs.factory import Factory
from tandemrl.errors import ConfigError
from tandemrl.evaluator import Evaluator
from tandemrl.learner import Learner, LearnerSpec
from tandemrl.passive import Passive, PassiveAgent
from tandemrl.record import Row
from tandemrl.replay import Replay, Transitions
from tandemrl.schedule import Schedule
from tandemrl.seeding import derive_seed
from tandemrl.settings import Count, Epsilon, Positive, ReplaySettings, Settings, Whole
from tandemrl.update import Lesson, Update


class _Numbers(Settings):
    seed: Whole
    update_period: Count
    reward_clip: Positive | None


class ActivePassivePair:
    """An active agent that plays and learns, and passive ones that learn from its batches.

    The defaults are the paper's for classic control. Nothing large is allocated until `Trainer.fit`.

    Args:
        env: Makes a new environment, ours or Gymnasium's, each time it is called.
        active: The active learner's recipe.
        passive: Recipes by name. None: one learner called `passive`, with the active one's recipe.
        update_period: Agent steps between updates.
        reward_clip: Rewards for learning are clipped to plus or minus this. Reported returns never are.
        space: The environment's, if already known; this saves making one.
    """

    def __init__(
        self,
        env: Callable[[], Env | gymnasium.Env],
        *,
        active: LearnerSpec | None = None,
        passive: Mapping[str, Passive | LearnerSpec] | None = None,
        replay: ReplaySettings | None = None,
        epsilon: Epsilon | None = None,
        schedule: Schedule | None = None,
        update_period: int = 4,
        reward_clip: float | None = 1.0,
        seed: int = 0,
        space: Space | None = None,
    ) -> None:
        numbers = _Numbers(seed=seed, update_period=update_period, reward_clip=reward_clip)
        self.seed, self.update_period, self._clip = numbers.seed, numbers.update_period, numbers.reward_clip
        self.replay_settings, self.epsilon = replay or ReplaySettings(), epsilon or Epsilon()
        self.schedule = schedule or Schedule()
        self._make_env = Factory(env)
        if space is None:
            with closing(self._make_env()) as probe:
                space = probe.space
        self.space = space
        active = active or LearnerSpec()
        if active.algorithm.reads_active:
            raise ConfigError(f"{active.algorithm!r} learns from the active agent. Use it for a passive one.")
        self.active = Learner(active, space, seed=derive_seed(self.seed, "weights", "active"))
        self.passive: dict[str, PassiveAgent] = {}
        for name, recipe in ({"passive": active} if passive is None else passive).items():
            if name == "active" or not re.fullmatch(r"\w[\w.-]*", name):
                raise ConfigError(
                    f"A passive learner cannot be called {name!r}. The name goes into folders and tables: "
                    "use letters, digits, '_', '.' and '-', and not 'active'."
                )
            self.passive[name] = PassiveAgent(
                recipe if isinstance(recipe, Passive) else Passive(learner=recipe),
                self.active,
                self.replay_settings,
                seed=self.seed,
                forks=self.schedule.forks,
            )
        # How many of the newest transitions the replay keeps.
        self.window = max([self.replay_settings.capacity, *(agent.window for agent in self.passive.values())])
        self.discounts = sorted({active.discount, *(p.learner.spec.discount for p in self.passive.values())})
        self.evaluator = Evaluator(self._make_env, seed=self.seed, epsilon=self.epsilon.eval)
        self.collector: Collector | None = None
        self.step = 0
        self.elapsed_seconds = 0.0
        self.phase = self.schedule.phase(0)
        self._generator = np.random.default_rng(derive_seed(self.seed, "batches", "active"))
        self._at_fork: dict[str, Tensor] | None = None

    @property
    def replay(self) -> Replay:
        assert self.collector is not None, "the replay exists once the pair is set up"
        return self.collector.replay

    @property
    def learners(self) -> dict[str, Learner]:
        """The learners that exist by now. Before a fork, that is the active one alone."""
        return {"active": self.active} | {name: p.learner for name, p in self.passive.items() if p.started}

    @property
    def results(self) -> list[Row]:
        """One row per iteration and agent, as in `results.csv`."""
        rows = [row | {"agent": name} for name, each in self.learners.items() for row in each.record.rows]
        return sorted(rows, key=lambda row: row["iteration"])

    def setup(
        self, device: torch.device, *, steps: int, mixed_precision: bool = False, packed: bool = False
    ) -> None:
        """Make the environments, and room on `device` for a run that ends at step `steps`."""

        def collector(old: Collector | None, window: int, role: str) -> Collector:
            capacity = max(1, min(window, steps), old.replay.capacity if old else 0)
            if old and (old.replay.device, old.replay.capacity, old.replay.packed) == (
                device,
                capacity,
                packed,
            ):
                return old
            replay = Replay(
                self.space,
                capacity,
                device=device,
                discounts=self.discounts,
                reward_clip=self._clip,
                packed=packed,
            )
            if old is None:
                return Collector(self._make_env(), replay, seed=self.seed, role=role)
            old.move_to(replay)
            return old

        self.active.to(device, mixed_precision=mixed_precision)
        self.collector = collector(self.collector, self.window, "active")
        for agent in self.passive.values():
            agent.learner.to(device, mixed_precision=mixed_precision)
            if agent.settings.own_data:
                agent.collector = collector(agent.collector, agent.window, "passive")

    def enter(self, iteration: int, *, at_start: bool = True) -> None:
        """Take up the phase that follows `iteration` finished iterations. Calling it twice does no harm."""
        self.phase = self.schedule.phase(iteration)
        if self.phase.rewinds and at_start:
            self._at_fork = self._at_fork or self.active.snapshot()
            self.active.restore(self._at_fork)
        for agent in self.passive.values():
            if self.phase.passive_learns and not agent.started:
                agent.start(self.active)
            elif self.phase.rewinds and at_start:
                agent.learner.copy_layers(self.active, agent.settings.tied_layers)

    @property
    def players(self) -> list[tuple[Collector, Learner]]:
        """The agents that collect data in this phase."""
        players = [(self.collector, self.active)] if self.phase.collects else []
        players += [(agent.collector, agent.learner) for agent in self.passive.values() if agent.started]
        return [(collector, learner) for collector, learner in players if collector]

    def epsilon_at(self, step: int) -> float:
        fixed = self.phase.epsilon
        return self.epsilon.at(step, warmup=self.replay_settings.warmup) if fixed is None else fixed

    def play(self, steps: int) -> None:
        """Advance by `steps` agent steps."""
        for collector, learner in self.players:
            for step in range(self.step, self.step + steps):
                collector.step(learner.policy, self.epsilon_at(step))
        self.step += steps

    @property
    def update_due(self) -> bool:
        return self.step % self.update_period == 0 and self.step >= self.replay_settings.warmup

    def draw(self) -> list[Transitions]:
        """The batches of one update: the shared one, then each passive learner's own."""
        uniform = self._generator.random(self.replay_settings.batch_size)
        draw = [self.replay.sample(uniform, self.replay_settings.capacity)]
        for agent in self.passive.values():
            if agent.started:
                draw += agent.own_batches(self.replay, uniform)
        return draw

    def make_update(self) -> Update:
        """The update of the current phase, which takes a `draw`."""
        lessons, position = [], 1
        for name, agent in self.passive.items():
            if agent.started:
                own = range(position, position := position + agent.settings.updates - agent.shares_batch)
                batches = (0, *own) if agent.shares_batch else tuple(own)
                plays = agent.collector is not None
                lessons.append(Lesson(name, agent.learner, batches, agent.settings.tied_layers, plays))
        return Update(self.active, self.phase.active_learns, lessons, self.discounts)

    def sync_targets(self) -> None:
        for name, learner in self.learners.items():
            if self.step % learner.spec.target_period == 0 and (name != "active" or self.phase.active_learns):
                learner.sync_target()

    def close(self) -> None:
        """Close the environments. The pair cannot be trained further."""
        self.evaluator.close()
        for collector in (self.collector, *(agent.collector for agent in self.passive.values())):
            if collector:
                collector.env.close()

    def active_state_dict(self) -> dict[str, Any]:
        """All that does not belong to a passive learner, except the replay's transitions."""
        assert self.collector is not None
        return {
            "step": self.step,
            "elapsed_seconds": self.elapsed_seconds,
            "learner": self.active.state_dict(),
            "at_fork": self._at_fork,
            "generator": self._generator.bit_generator.state,
            "collector": self.collector.state_dict(),
        }

    def load_active_state_dict(self, state: dict[str, Any]) -> None:
        assert self.collector is not None
        self.step, self.elapsed_seconds, self._at_fork = (
            state["step"],
            state["elapsed_seconds"],
            state["at_fork"],
        )
        self.active.load_state_dict(state["learner"])
        self._generator.bit_generator.state = state["generator"]
        self.collector.load_state_dict(state["collector"])
