"""The training loop: iterations of play and updates, each followed by evaluation."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tandemrl.callbacks import Callback, Probe, Visited
from tandemrl.callbacks.probing import check_probes, survey
from tandemrl.errors import ConfigError, warn_once
from tandemrl.execution import plan
from tandemrl.execution.cpu.engine import CompiledEngine
from tandemrl.execution.engine import Engine
from tandemrl.settings import DaskSettings, TrainerSettings
from tandemrl.tandem import description, health
from tandemrl.tandem.checks import check_length
from tandemrl.tandem.memory import check_memory
from tandemrl.tandem.pair import ActivePassivePair
from tandemrl.tandem.record import Row
from tandemrl.tandem.scoring import start_row
from tandemrl.tandem.sources import Room
from tandemrl.utils.runtime import (
    device_name,
    free_gpu_memory,
    host_memory,
    resolve_device,
    runtime,
    usable_cores,
)

if TYPE_CHECKING:
    from tandemrl.runs.recording import Assignment

PROGRESS_SECONDS = 0.2


class Trainer:
    """Trains pairs. Takes the fields of `TrainerSettings` as keywords.

    Args:
        output_dir: A folder for the run, as the command writes it. Fitting again continues from it.
        callbacks: Observers of the run.
        diagnostics: Whether to measure `mean_q` and the comparisons of the learners' values.
    """

    def __init__(
        self,
        *,
        output_dir: "str | Path | Assignment | None" = None,
        callbacks: Sequence[Callback] = (),
        diagnostics: bool = True,
        **settings: object,
    ) -> None:
        self.settings = TrainerSettings.model_validate(settings)
        self.output_dir, self.callbacks, self.diagnostics = output_dir, list(callbacks), diagnostics
        self.route: dict[str, Any] = {}
        self._probes = [each for each in callbacks if isinstance(each, Probe)]
        self.device = resolve_device(self.settings.device)
        self.threads = self.settings.threads or 1
        self._spare_core = self.settings.threads is None and usable_cores() > 1
        self._graphs = self.device.type == "cuda"
        self._parallel = self._spare_core or self.threads > 1 or self.device.type == "cuda"
        self.stop_requested = False
        self._pairs: Sequence[ActivePassivePair] = ()
        self._engine: Engine | CompiledEngine | None = None

    def stop(self) -> None:
        """Make `fit` return soon, at a point from which it can continue exactly. Safe in a signal handler."""
        self.stop_requested = True

    def setup(self, pair: ActivePassivePair) -> None:
        """Check that `pair` suits this run, and give it room on the device. `fit` calls this."""
        steps = self.settings.total_steps
        check_length(pair, self.settings)
        check_probes(pair, self._probes)
        gpu = free_gpu_memory(self.device) if self.device.type == "cuda" else None
        packed = check_memory(pair, steps, host_memory=host_memory(), gpu_memory=gpu)
        routes = self._choose_plan([pair]).routes.values()
        for learner, route in zip(pair.everyone, routes, strict=True):
            learner.to(self.device, route)
        pair.allocate(Room(self.device, steps, packed, self._parallel, plan.acting_learner))
        if self.settings.precision != "32" and not any(each.passes.bf16 for each in pair.everyone):
            warn_once(
                "trainer.precision=bf16-mixed changes nothing: no layer of these networks gains from it."
            )

    def _choose_plan(self, pairs: Sequence[ActivePassivePair]) -> plan.Plan:
        return plan.choose(
            pairs,
            self.device,
            threads=self.threads,
            mixed_precision=self.settings.precision == "bf16-mixed",
            spare_core=self._spare_core,
            graphs=self._graphs,
        )

    def fit(self, pair: ActivePassivePair) -> list[Row]:
        """Train `pair` from where it stands to the last iteration, and return all its results."""
        if self.output_dir is None:
            self._fit([pair], self.settings.total_steps)
            return pair.results
        from tandemrl.runs.recording import recording

        own = self.callbacks
        with recording(self, pair, self.output_dir) as recorders:
            self.callbacks = [*recorders, *own]
            try:
                self._fit([pair], self.settings.total_steps)
            finally:
                self.callbacks = own
        return pair.results

    def describe(self, pair: ActivePassivePair) -> list[str]:
        """What the run will do, in a few lines for its start."""
        return [f"Device: {device_name(self.device)}.", *description.describe(pair)]

    def fit_together(self, pairs: Sequence[ActivePassivePair], *, until_step: int | None = None) -> None:
        """Train in lockstep pairs that differ only in their seed. Each gets the results it would alone."""
        if any(_outline(pair) != _outline(pairs[0]) for pair in pairs[1:]):
            raise ConfigError("Pairs trained together may differ only in their seed. Fit them one by one.")
        if self.output_dir is not None:
            raise ConfigError(
                f"output_dir={self.output_dir} holds one pair's run. Fit each with a folder of its own."
            )
        self._fit(pairs, self.settings.total_steps if until_step is None else until_step)

    def _fit(self, pairs: Sequence[ActivePassivePair], until_step: int) -> None:
        with runtime(self.device, self.threads):
            for pair in pairs:
                self.setup(pair)
            self._pairs, self._engine, self._plan = pairs, None, self._choose_plan(pairs)
            self.route = self._plan.describe()
            if self._graphs and not self._plan.graphs:
                warn_once("Code that is not declared pure is slower on a GPU: no CUDA graph captures it.")
            try:
                self._notify("on_fit_start")
                self._clock = self._next_progress = time.perf_counter()
                self._timed_from = self._clock, pairs[0].step
                self._train(until_step)
                self.settle()
                self._notify("on_fit_end")
            finally:
                self._close_engine()
                self._pairs, self.stop_requested = (), False
                for pair in pairs:
                    pair.source.pause()
                for callback in self.callbacks:
                    callback.close()

    def settle(self) -> None:
        """Bring the records up to date, as before a save. Raises if an active learner has diverged."""
        if self._engine:
            self._engine.settle()
        now = time.perf_counter()
        for pair in self._pairs:
            pair.elapsed_seconds += now - self._clock
            health.check_active(pair)
        self._clock = now

    def _train(self, until_step: int) -> None:
        lead, length = self._pairs[0], self.settings.train_steps
        while not self.stop_requested:
            iteration, offset = divmod(lead.step, length)
            if not offset:
                self._evaluate(iteration)
            if lead.step >= until_step or self.stop_requested:
                return
            for pair in self._pairs:
                pair.enter(iteration, at_start=not offset)
            # Diagnostics count updates from the iteration's first.
            first = max(iteration * length + 1, lead.replay_settings.warmup)
            self._current_engine().run(
                min(until_step, (iteration + 1) * length),
                measure_from=first if self.diagnostics else None,
                interrupted=self._interrupted,
            )

    def _current_engine(self) -> Engine | CompiledEngine:
        """A new one for each phase, and whenever a passive learner has diverged on every seed."""
        lead, pairs = self._pairs[0], self._pairs
        ended = {
            name for name in lead.passive if all(p.passive[name].learner.record.has_ended for p in pairs)
        }
        if self._engine is None or (self._engine.phase, self._engine.ended) != (lead.phase, ended):
            self._close_engine()  # First, since a new CUDA graph may reuse the old one's streams.
            self._engine = (CompiledEngine if self._plan.compiled else Engine)(pairs, self._plan, ended)
        return self._engine

    def _close_engine(self) -> None:
        engine, self._engine = self._engine, None
        if engine:
            engine.close()

    def _evaluate(self, iteration: int) -> None:
        """Give a row to each learner that has none for `iteration`, unless interrupted."""
        self.settle()
        waiting = {}
        for pair in self._pairs:
            pair.start_passive(iteration)
            if names := [name for name, each in pair.learners.items() if not each.record.has(iteration)]:
                waiting[pair] = names
        started, steps = self._timed_from[0], self._pairs[0].step - self._timed_from[1]
        rate = {"train_steps_per_s": steps / (time.perf_counter() - started)} if steps else {}
        scores = {pair: self._score(pair, names, iteration) for pair, names in waiting.items()}
        if self.stop_requested:
            return
        self._timed_from = time.perf_counter(), self._pairs[0].step
        for pair, scored in scores.items():
            for name, row in scored.items():
                pair.learners[name].record.close_iteration(row | rate)
            rows = [pair.learners[name].record.rows[-1] | {"agent": name} for name in scored]
            for callback in self.callbacks:
                callback.on_results(self, pair, rows)

    def _score(self, pair: ActivePassivePair, names: Sequence[str], iteration: int) -> dict[str, Row]:
        """The start of each named learner's row, with what the probes measure."""
        health.examine(pair, self.settings.train_steps)
        rows, visited = {}, {}
        for name in names:
            started, learner, evaluation = time.perf_counter(), pair.learners[name], None
            if learner.record.diverged_step is None:
                evaluation = pair.evaluator.run(
                    learner.policy,
                    steps=self.settings.eval_steps,
                    iteration=iteration,
                    keep_visited=name != "active" and any(isinstance(p, Visited) for p in self._probes),
                    parallel=self._parallel,
                    interrupted=self._interrupted,
                )
            now = time.perf_counter()
            rows[name] = start_row(pair, iteration, evaluation, now - started)
            rows[name]["elapsed_seconds"] = pair.elapsed_seconds + now - self._clock
            if evaluation:
                visited[name] = evaluation.visited
            if evaluation and evaluation.cut and not pair.space.from_paper:
                warn_once(
                    f"An evaluation episode was cut at env.max_episode_steps={pair.space.episode_cap}. "
                    "results.csv counts such episodes in eval_cut_episodes."
                )
        if not self.stop_requested:
            for name, measured in survey(pair, self._probes, visited, iteration).items():
                rows[name] |= measured
        return rows

    def _interrupted(self) -> bool:
        if time.perf_counter() >= self._next_progress:
            self._notify("on_progress")
            self._next_progress = time.perf_counter() + PROGRESS_SECONDS
        return self.stop_requested

    def _notify(self, hook: str) -> None:
        if self._engine and self.callbacks:
            self._engine.catch_up()
        for pair in self._pairs:
            for callback in self.callbacks:
                getattr(callback, hook)(self, pair)


def _outline(pair: ActivePassivePair) -> tuple[object, ...]:
    """What pairs in lockstep must have in common."""
    passive = tuple(agent.settings for agent in pair.passive.values())
    return (
        pair.step,
        pair.space,
        pair.active.spec,
        passive,
        pair.replay_settings,
        pair.schedule,
        pair.update_period,
        pair.rescales,
        pair if isinstance(pair.collector_settings, DaskSettings) else pair.collector_settings,
    )
