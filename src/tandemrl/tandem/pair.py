"""The experiment: one active learner, any number of passive ones, one replay."""

import re
from collections.abc import Callable, Collection, Mapping
from contextlib import closing
from functools import partial
from typing import Any, Literal

import gymnasium
import numpy as np
import torch
from torch import Tensor

from tandemrl.acting.actors.pool import ActorPool
from tandemrl.acting.collector import Collector
from tandemrl.acting.evaluator import Evaluator
from tandemrl.datasets.reading import Dataset
from tandemrl.envs import Env, Space, contract
from tandemrl.envs.factory import Factory
from tandemrl.errors import ConfigError
from tandemrl.replay import Horizon, Replay, Sample, SequenceReplay
from tandemrl.replay.sequences import SequenceLayout
from tandemrl.settings import (
    CollectorSettings,
    Count,
    Epsilon,
    Positive,
    ReplaySettings,
    Settings,
    Whole,
)
from tandemrl.tandem import state as pair_state
from tandemrl.tandem.checks import check_pair
from tandemrl.tandem.learner import Learner
from tandemrl.tandem.learner_spec import LearnerSpec
from tandemrl.tandem.passive import Passive, PassiveAgent
from tandemrl.tandem.record import Row
from tandemrl.tandem.sampling import Sampler, extra_keys
from tandemrl.tandem.schedule import Phase, Schedule
from tandemrl.tandem.sources import DataSource, ManyActors, OneEnvironment, Room
from tandemrl.tandem.update import SHARED, BatchFormat, Draw, Update, extra_names
from tandemrl.utils.seeding import derive_seed

# Exploration for environments from outside the paper, where a greedy start may never find a reward.
EXPLORING = Epsilon(start=1.0, end=0.1, decay_steps=10_000)


class _Numbers(Settings):
    seed: Whole
    update_period: Count
    reward_clip: Positive | None


class ActivePassivePair:
    """An active agent that plays and learns, and passive ones that learn from its batches.

    The defaults are the paper's for classic control. An environment from outside the paper has no reward
    clipping, and exploration that decays from 1. Nothing large is allocated until `Trainer.fit`.

    Args:
        env: Makes a new environment, ours or Gymnasium's, each time it is called.
        active: The active learner's recipe.
        passive: Recipes by name. None: one learner called `passive`, with the active one's recipe.
        collector: The actors, where the replay holds sequences.
        update_period: Agent steps between updates.
        rescale: All networks hold values in R2D2's rescaled form.
        reward_clip: Rewards for learning are clipped to plus or minus this. None: they are not. Reported
            returns never are.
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
        collector: CollectorSettings | None = None,
        update_period: int = 4,
        rescale: bool = False,
        reward_clip: float | Literal["auto"] | None = "auto",
        seed: int = 0,
        space: Space | None = None,
    ) -> None:
        self.make_env = Factory(env)
        if space is None:
            with closing(self.make_env()) as probe:
                space = probe.space
        self.space = space
        if reward_clip == "auto":
            reward_clip = 1.0 if space.from_paper else None
        numbers = _Numbers(seed=seed, update_period=update_period, reward_clip=reward_clip)
        self.seed, self.update_period = numbers.seed, numbers.update_period
        self.reward_clip, self.rescales = numbers.reward_clip, rescale
        self.epsilon = epsilon or (Epsilon() if space.from_paper else EXPLORING)
        self.replay_settings, self.schedule = replay or ReplaySettings(), schedule or Schedule()
        self.collector_settings = collector or CollectorSettings()
        self.contract = contract.Contract() if space.from_paper else contract.check(self.make_env)
        active = active or LearnerSpec()
        self.active = Learner(active, space, seed=derive_seed(self.seed, "weights", "active"))
        self.passive: dict[str, PassiveAgent] = {}
        for name, recipe in ({"passive": active} if passive is None else passive).items():
            if name == "active" or not re.fullmatch(r"\w[\w.-]*", name):
                raise ConfigError(
                    f"A passive learner cannot be called {name!r}. The name goes into folders and tables: "
                    "use letters, digits, '_', '.' and '-', and not 'active'."
                )
            self.passive[name] = PassiveAgent(
                name,
                recipe if isinstance(recipe, Passive) else Passive(learner=recipe),
                self.active,
                self.replay_settings,
                seed=self.seed,
                forks=self.schedule.forks,
            )
        check_pair(
            self.active, self.passive.values(), self.replay_settings, self.collector_settings, self.schedule
        )
        sources = {agent.settings.dataset for agent in self.passive.values()}
        self.datasets = {source: Dataset(source, space) for source in sources if source}
        self.sequence_layout: SequenceLayout | None = None
        self.source: DataSource = OneEnvironment()
        if self.replay_settings.sequence_length:
            self.sequence_layout = SequenceLayout(
                self.replay_settings, self.collector_settings.actors, space.stack
            )
            self.source = ManyActors(self.sequence_layout)
        # How many of the newest transitions the replay keeps.
        self.window = max([self.replay_settings.capacity, *(agent.window for agent in self.passive.values())])
        self.discounts = sorted({active.discount, *(p.learner.spec.discount for p in self.passive.values())})
        self.evaluator = Evaluator(self.make_env, seed=self.seed, epsilon=self.epsilon.eval)
        self.step = 0
        self.elapsed_seconds = 0.0
        self.phase = self.schedule.phase(0)
        self.sampler = Sampler(self.replay_settings, self.sequence_layout, seed=self.seed)
        self._at_fork: dict[str, Tensor] | None = None

    @property
    def collector(self) -> Collector | ActorPool | None:
        return self.source.collector

    @property
    def replay(self) -> Replay | SequenceReplay:
        assert self.collector is not None, "the replay exists once the pair is set up"
        return self.collector.replay

    @property
    def learners(self) -> dict[str, Learner]:
        """The learners that exist by now. Before a fork, that is the active one alone."""
        return {"active": self.active} | {name: p.learner for name, p in self.passive.items() if p.started}

    @property
    def everyone(self) -> list[Learner]:
        """All learners, including passive ones that have not been forked yet."""
        return [self.active, *(agent.learner for agent in self.passive.values())]

    @property
    def results(self) -> list[Row]:
        """One row per iteration and agent, as in `results.csv`."""
        rows = [row | {"agent": name} for name, each in self.learners.items() for row in each.record.rows]
        return sorted(rows, key=lambda row: row["iteration"])

    def allocate(self, room: Room) -> None:
        """Make the environments and the replays, or move them to `room`."""
        self.source.allocate(self, room)

    def start_passive(self, iteration: int) -> None:
        """Start the passive learners, if they learn once `iteration` iterations are done."""
        for agent in self.passive.values():
            if self.schedule.phase(iteration).passive_learns and not agent.started:
                agent.start(self.active, self.source.recurrent_states(self).get(self.active))

    def enter(self, iteration: int, *, at_start: bool = True) -> None:
        """Take up the phase that follows `iteration` finished iterations. Calling it twice does no harm."""
        self.start_passive(iteration)
        before, self.phase = self.phase, self.schedule.phase(iteration)
        rewinds = self.phase.rewinds and at_start
        if before != self.phase or rewinds:
            self.source.pause()  # What remote actors have played ahead no longer applies.
        if rewinds:
            self._at_fork = self._at_fork or self.active.snapshot()
            self.active.restore(self._at_fork)
            for agent in self.passive.values():
                agent.learner.copy_layers(self.active, agent.settings.tied_layers)

    @property
    def guest(self) -> PassiveAgent | None:
        """The passive agent that plays some of the active one's steps."""
        for agent in self.passive.values():
            if agent.settings.play_share and agent.started and not agent.learner.record.has_ended:
                return agent
        return None

    def epsilon_at(self, step: int, phase: Phase | None = None) -> float:
        fixed = (phase or self.phase).epsilon
        return self.epsilon.at(step, warmup=self.replay_settings.warmup) if fixed is None else fixed

    def play(self, steps: int) -> bool:
        """Advance by `steps` agent steps, unless remote actors have yet to deliver them."""
        if not self.source.play(self, self.step + steps):
            return False
        self.step += steps
        return True

    @property
    def update_due(self) -> bool:
        return self.step % self.update_period == 0 and self.step >= self.replay_settings.warmup

    def draw(self, ahead: int = 0) -> Draw:
        """The samples of one update: the shared one, the active's extra ones, and each passive's own.

        The random numbers depend only on the step. `ahead` takes those of an update that much later.
        """
        sampler, spec, capacity = self.sampler, self.active.spec, self.replay_settings.capacity
        uniform = partial(sampler.uniform, step=self.step + ahead * self.update_period)
        self._drawn, weights = sampler.choose(self.replay, uniform(sampler.key), capacity)
        samples = {SHARED: self.source.gather(self, self._drawn, spec.horizon, weights)}
        if spec.algorithm.extra_batches:
            for name, key in extra_keys(self.seed, extra_names("active", self.active)).items():
                samples[name] = self._sample(uniform(key), capacity, spec.horizon)
        for agent in self.passive.values():
            if agent.started:
                samples |= agent.own_samples(self._sample, uniform)
        return Draw(self.step, samples)

    def _sample(self, uniform: np.ndarray, window: int, horizon: Horizon) -> Sample:
        numbers, weights = self.sampler.choose(self.replay, uniform, window)
        return self.source.gather(self, numbers, horizon, weights)

    def make_update(self, *, active_learns: bool | None = None, without: Collection[str] = ()) -> Update:
        """The update of the current phase, which takes a `draw`. It leaves out the learners in `without`."""
        steps = [agent.step for name, agent in self.passive.items() if agent.started and name not in without]
        recurrent = list(self.source.recurrent_states(self))
        batches = BatchFormat(self.discounts, self.rescales, self.replay_settings.burn_in, recurrent)
        priorities = None
        if self.sampler.priorities:
            priorities = torch.zeros(self.replay_settings.batch_size, device=self.replay.device)
        learns = self.phase.active_learns if active_learns is None else active_learns
        return Update(self.active, learns, steps, batches, priorities)

    def after_update(self, update: Update) -> None:
        if self.sampler.priorities and update.priorities is not None:
            self.sampler.priorities.update(self._drawn, update.priorities.cpu().numpy())
        self.source.after_update()

    def reset_weights(self) -> None:
        """Give fresh weights to each learner that is learning, and whose reset period ends at this step."""
        for learner in self.learners.values():
            learns, period = learner is not self.active or self.phase.active_learns, learner.spec.reset_period
            if learns and period and self.step and self.step % period == 0:
                learner.reset(self.step)

    def close(self) -> None:
        """Close the environments. The pair cannot be trained further."""
        self.evaluator.close()
        self._close_collectors()

    def _close_collectors(self) -> None:
        for collector in (self.collector, *(agent.collector for agent in self.passive.values())):
            if collector:
                collector.close()

    def state_dict(self) -> dict[str, Any]:
        """A copy of all that training changes, the replay included, which `torch.save` can write."""
        return pair_state.state_dict(self)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Continue from the `state_dict` of a pair that was made in the same way."""
        pair_state.load_state_dict(self, state)

    def forget(self) -> None:
        """Drop the replays and their priorities, and make the passive learners anew."""
        self._close_collectors()
        self.source.collector = None
        self.sampler = Sampler(self.replay_settings, self.sequence_layout, seed=self.seed)
        for name, agent in self.passive.items():
            self.passive[name] = PassiveAgent(
                name,
                agent.settings,
                self.active,
                self.replay_settings,
                seed=self.seed,
                forks=self.schedule.forks,
            )

    def active_state_dict(self) -> dict[str, Any]:
        """All that does not belong to a passive learner, except the replay's transitions."""
        assert self.collector is not None
        return {
            "step": self.step,
            "elapsed_seconds": self.elapsed_seconds,
            "learner": self.active.state_dict(),
            "at_fork": self._at_fork,
            "collector": self.collector.state_dict(),
        } | self.sampler.state_dict()

    def load_active_state_dict(self, state: dict[str, Any]) -> None:
        assert self.collector is not None
        self.step, self.elapsed_seconds, self._at_fork = (
            state["step"],
            state["elapsed_seconds"],
            state["at_fork"],
        )
        self.active.load_state_dict(state["learner"])
        self.sampler.load_state_dict(state)
        self.collector.load_state_dict(state["collector"])
