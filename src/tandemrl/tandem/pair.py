"""The experiment: one active learner, any number of passive ones, one replay."""

import re
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from typing import Any

import gymnasium
import torch
from torch import Tensor

from tandemrl.acting.actors.pool import ActorPool, RecurrentStates
from tandemrl.acting.collector import Collector
from tandemrl.acting.evaluator import Evaluator
from tandemrl.datasets.reading import Dataset
from tandemrl.envs import Env, Space
from tandemrl.envs.factory import Factory
from tandemrl.errors import ConfigError
from tandemrl.replay import Replay, Sample, SequenceReplay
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
from tandemrl.tandem.checks import check_pair
from tandemrl.tandem.learner import Learner
from tandemrl.tandem.learner_spec import LearnerSpec
from tandemrl.tandem.passive import Passive, PassiveAgent
from tandemrl.tandem.record import Row
from tandemrl.tandem.sampling import Sampler
from tandemrl.tandem.schedule import Schedule
from tandemrl.tandem.update import PassiveStep, Reading, Update
from tandemrl.utils.seeding import derive_seed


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
        collector: The actors, where the replay holds sequences.
        update_period: Agent steps between updates.
        rescale: All networks hold values in R2D2's rescaled form.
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
        collector: CollectorSettings | None = None,
        update_period: int = 4,
        rescale: bool = False,
        reward_clip: float | None = 1.0,
        seed: int = 0,
        space: Space | None = None,
    ) -> None:
        numbers = _Numbers(seed=seed, update_period=update_period, reward_clip=reward_clip)
        self.seed, self.update_period, self.reward_clip = (
            numbers.seed,
            numbers.update_period,
            numbers.reward_clip,
        )
        self.replay_settings, self.epsilon = replay or ReplaySettings(), epsilon or Epsilon()
        self.schedule, self.rescales = schedule or Schedule(), rescale
        self.collector_settings = collector or CollectorSettings()
        self.make_env = Factory(env)
        if space is None:
            with closing(self.make_env()) as probe:
                space = probe.space
        self.space = space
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
        self.grid: SequenceLayout | None = None
        if self.replay_settings.sequence_length:
            self.grid = SequenceLayout(self.replay_settings, self.collector_settings.actors, space.stack)
        # How many of the newest transitions the replay keeps.
        self.window = max([self.replay_settings.capacity, *(agent.window for agent in self.passive.values())])
        self.discounts = sorted({active.discount, *(p.learner.spec.discount for p in self.passive.values())})
        self.evaluator = Evaluator(self.make_env, seed=self.seed, epsilon=self.epsilon.eval)
        self.collector: Collector | ActorPool | None = None
        self.step = 0
        self.elapsed_seconds = 0.0
        self.phase = self.schedule.phase(0)
        self.sampler = Sampler(self.replay_settings, self.grid, seed=self.seed)
        self._at_fork: dict[str, Tensor] | None = None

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
        """Those that wait for a fork too."""
        return [self.active, *(agent.learner for agent in self.passive.values())]

    @property
    def results(self) -> list[Row]:
        """One row per iteration and agent, as in `results.csv`."""
        rows = [row | {"agent": name} for name, each in self.learners.items() for row in each.record.rows]
        return sorted(rows, key=lambda row: row["iteration"])

    def enter(self, iteration: int, *, at_start: bool = True) -> None:
        """Take up the phase that follows `iteration` finished iterations. Calling it twice does no harm."""
        before, self.phase = self.phase, self.schedule.phase(iteration)
        if before != self.phase or (self.phase.rewinds and at_start):
            self.pause()  # What remote actors have played ahead no longer applies.
        if self.phase.rewinds and at_start:
            self._at_fork = self._at_fork or self.active.snapshot()
            self.active.restore(self._at_fork)
        for agent in self.passive.values():
            if self.phase.passive_learns and not agent.started:
                agent.start(self.active, self.recurrent_states.get(self.active))
            elif self.phase.rewinds and at_start:
                agent.learner.copy_layers(self.active, agent.settings.tied_layers)

    @property
    def players(self) -> list[tuple[Collector, Learner]]:
        """The agents that collect data in this phase, each in one environment."""
        players = [(self.collector, self.active)] if self.phase.collects else []
        players += [(agent.collector, agent.learner) for agent in self.passive.values() if agent.started]
        return [(collector, learner) for collector, learner in players if isinstance(collector, Collector)]

    @property
    def guest(self) -> PassiveAgent | None:
        """The passive agent that plays some of the active one's steps."""
        return next((p for p in self.passive.values() if p.started and p.settings.play_share), None)

    @property
    def recurrent_states(self) -> RecurrentStates:
        """With sequences, the learners that follow the actors' play, and what they remember of it."""
        if not isinstance(self.collector, ActorPool):
            return {}
        passive = {p.learner: p.memories for p in self.passive.values() if p.started and p.memories}
        return {self.active: self.collector.replay.memories} | passive

    def epsilon_at(self, step: int) -> float:
        fixed = self.phase.epsilon
        return self.epsilon.at(step, warmup=self.replay_settings.warmup) if fixed is None else fixed

    def play(self, steps: int) -> bool:
        """Advance by `steps` agent steps, unless remote actors have yet to deliver them."""
        pool, guest, until = self.collector, self.guest, self.step + steps
        if (
            isinstance(pool, ActorPool)
            and self.phase.collects
            and not pool.fill(until, self.recurrent_states, self.epsilon_at)
        ):
            return False
        for collector, learner in self.players:
            for step in range(self.step, until):
                policy = learner.policy
                if guest and learner is self.active and self._lot(step) < guest.settings.play_share:
                    policy = guest.learner.policy
                collector.step(policy, self.epsilon_at(step))
        self.step = until
        return True

    def _lot(self, step: int) -> float:
        return derive_seed(self.seed, "who plays", step) / 2**63

    @property
    def update_due(self) -> bool:
        return self.step % self.update_period == 0 and self.step >= self.replay_settings.warmup

    def draw(self) -> list[Sample]:
        """The batches of one update: the shared one, the active's extra ones, then each passive's own."""
        sampler, spec, capacity = self.sampler, self.active.spec, self.replay_settings.capacity
        sample = partial(sampler.sample, self.replay, list(self.recurrent_states.values())[1:])
        uniform = sampler.uniform()
        draw = [sample(uniform, capacity, spec.horizon, shared=True)]
        draw += [sample(each, capacity, spec.horizon) for each in sampler.extra(spec.algorithm, self.step)]
        for agent in self.passive.values():
            if agent.started:
                draw += agent.own_batches(
                    sample, uniform, sampler.extra(agent.learner.spec.algorithm, self.step)
                )
        return draw

    def make_update(self, *, active_learns: bool | None = None) -> Update:
        """The update of the current phase, which takes a `draw`."""
        lessons, position = [], 1 + self.active.spec.algorithm.extra_batches
        for name, agent in self.passive.items():
            if agent.started:
                settings, learner = agent.settings, agent.learner
                own = range(position, position := position + settings.updates - agent.shares_batch)
                extra = range(position, position := position + learner.spec.algorithm.extra_batches)
                batches = (0, *own) if agent.shares_batch else tuple(own)
                plays = agent.collector is not None or agent is self.guest
                lessons.append(PassiveStep(name, learner, batches, tuple(extra), settings.tied_layers, plays))
        reading = Reading(
            self.discounts, self.rescales, self.replay_settings.burn_in, list(self.recurrent_states)
        )
        priorities = None
        if self.sampler.priorities:
            priorities = torch.zeros(self.replay_settings.batch_size, device=self.replay.device)
        learns = self.phase.active_learns if active_learns is None else active_learns
        return Update(self.active, learns, lessons, reading, priorities)

    def after_update(self, update: Update) -> None:
        if update.priorities is not None:
            self.sampler.reprioritise(update.priorities.cpu().numpy())
        if isinstance(self.collector, ActorPool):
            self.collector.count_update()

    def _due(self, period: str) -> list[Learner]:
        """Those that are learning, and whose period of that name divides the step."""
        learners = [
            each for each in self.learners.values() if each is not self.active or self.phase.active_learns
        ]
        return [each for each in learners if (steps := getattr(each.spec, period)) and self.step % steps == 0]

    def sync_targets(self) -> None:
        for learner in self._due("target_period"):
            learner.sync_target()

    def reset_weights(self) -> None:
        for learner in self._due("reset_period") if self.step else ():
            learner.reset(self.step)

    def pause(self) -> None:
        """Stop remote actors. Training starts them again."""
        if isinstance(self.collector, ActorPool):
            self.collector.pause()

    def close(self) -> None:
        """Close the environments. The pair cannot be trained further."""
        self.evaluator.close()
        for collector in (self.collector, *(agent.collector for agent in self.passive.values())):
            if collector:
                collector.close()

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
