"""The training loop: iterations of play and updates, each followed by evaluation."""

import statistics
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from tandemrl.callbacks import Callback, Probe, Visited
from tandemrl.callbacks.probing import check_probes, survey
from tandemrl.errors import ConfigError, DivergenceError, warn_once
from tandemrl.execution.allocation import allocate
from tandemrl.execution.engine import Engine
from tandemrl.settings import DaskSettings, TrainerSettings
from tandemrl.tandem import diagnostics
from tandemrl.tandem.checks import check_length
from tandemrl.tandem.memory import check_memory
from tandemrl.tandem.pair import ActivePassivePair
from tandemrl.tandem.record import Row
from tandemrl.utils.runtime import free_gpu_memory, host_memory, resolve_device, runtime, usable_cores

PROGRESS_SECONDS = 0.2
# The most steps played between two looks at the clock.
_LONGEST_STRETCH = 64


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
        output_dir: Any = None,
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
        self._engine: Engine | None = None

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
        mixed = self.settings.precision == "bf16-mixed"
        allocate(
            pair, self.device, steps=steps, mixed_precision=mixed, packed=packed, parallel=self._parallel
        )
        if mixed and not any(each.passes.bf16 for each in pair.everyone):
            warn_once(
                "trainer.precision=bf16-mixed changes nothing: no layer of these networks gains from it."
            )

    def fit(self, pair: ActivePassivePair) -> list[Row]:
        """Train `pair` from where it stands to the last iteration, and return all its results."""
        if self.output_dir is None:
            self.fit_together([pair])
            return pair.results
        from tandemrl.runs.recording import recording  # type: ignore[import-not-found, unused-ignore]

        own = self.callbacks
        with recording(self, pair, self.output_dir) as recorders:
            self.callbacks = [*recorders, *own]
            try:
                self.fit_together([pair])
            finally:
                self.callbacks = own
        return pair.results

    def describe(self, pair: ActivePassivePair) -> list[str]:
        """What the run will do, in a few lines for its start."""
        return [f"Device: {self.device}."]

    def fit_together(self, pairs: Sequence[ActivePassivePair], *, until_step: int | None = None) -> None:
        """Train in lockstep pairs that differ only in their seed. Each gets the results it would alone."""
        if any(_outline(pair) != _outline(pairs[0]) for pair in pairs[1:]):
            raise ConfigError("Pairs trained together may differ only in their seed. Fit them one by one.")
        with runtime(self.device, self.threads):
            for pair in pairs:
                self.setup(pair)
            self._pairs, self._engine = pairs, None
            try:
                self._notify("on_fit_start")
                self._clock = self._next_progress = time.perf_counter()
                self._timed_from = self._clock, pairs[0].step
                self._train(self.settings.total_steps if until_step is None else until_step)
                self.settle()
                self._notify("on_fit_end")
            finally:
                self._replace_engine(None)
                self._pairs, self.stop_requested = (), False
                for pair in pairs:
                    pair.pause()
                for callback in self.callbacks:
                    callback.close()

    def settle(self) -> None:
        """Bring the records up to date, and raise if a learner has diverged. Call it before saving state."""
        if self._engine:
            self._engine.read_losses()
        now = time.perf_counter()
        for pair in self._pairs:
            pair.elapsed_seconds += now - self._clock
            for name, learner in pair.learners.items():
                if not learner.tensors["online"].isfinite().all():
                    raise DivergenceError(learner=name, step=pair.step, seed=pair.seed, quantity="weights")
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
            if not offset:
                self._evaluate(iteration)  # Passive learners that have just started.
            if self._engine is None or self._engine.phase != lead.phase:
                options = {"compile": self.settings.compile, "spare_core": self._spare_core}
                self._replace_engine(Engine(self._pairs, graphs=self._graphs, **options))
            assert self._engine
            self._play_and_learn(self._engine, min(until_step, (iteration + 1) * length))

    def _replace_engine(self, engine: Engine | None) -> None:
        old, self._engine = self._engine, engine
        if old:
            old.close()

    def _play_and_learn(self, engine: Engine, until_step: int) -> None:
        lead, pairs = self._pairs[0], self._pairs
        specs = [learner.spec for learner in lead.learners.values()]
        resets, copies = {spec.reset_period for spec in specs} - {0}, {spec.target_period for spec in specs}
        periods = {lead.update_period, *resets, *copies}
        # Diagnostics count updates from the iteration's first.
        first = max(
            (until_step - 1) // self.settings.train_steps * self.settings.train_steps + 1,
            lead.replay_settings.warmup,
        )
        while lead.step < until_step and not self._interrupted():
            steps = min(_LONGEST_STRETCH, until_step - lead.step, *(p - lead.step % p for p in periods))
            if any(lead.step % period == 0 for period in resets):  # After any evaluation at this step.
                engine.wait()
                for pair in pairs:
                    pair.reset_weights()
            if not engine.play(steps):
                continue
            if lead.update_due:
                draws = [pair.draw() for pair in pairs]
                if self.diagnostics and (lead.step - first) // lead.update_period % diagnostics.PERIOD == 0:
                    engine.wait()
                    for update, draw in zip(engine.updates, draws, strict=True):
                        diagnostics.measure(update, draw)
                engine.update(draws)
            if any(lead.step % period == 0 for period in copies):
                engine.wait()
                for pair in pairs:
                    pair.sync_targets()

    def _evaluate(self, iteration: int) -> None:
        """Give a row to each learner that has none for `iteration`, unless interrupted."""
        waiting = [
            (pair, [name for name, learner in pair.learners.items() if not learner.record.has(iteration)])
            for pair in self._pairs
        ]
        if not any(names for _, names in waiting):
            return
        self.settle()
        started, steps = self._timed_from[0], self._pairs[0].step - self._timed_from[1]
        rate = {"train_steps_per_s": steps / (time.perf_counter() - started)} if steps else {}
        finished = []
        for pair, names in waiting:
            played = {name: self._score(pair, name, iteration) for name in names}
            if self.stop_requested:
                return
            probed = survey(pair, self._probes, {name: each[1] for name, each in played.items()}, iteration)
            finished.append((pair, {name: each[0] | probed[name] for name, each in played.items()}))
        self._timed_from = time.perf_counter(), self._pairs[0].step
        for pair, scores in finished:
            for name, row in scores.items():
                pair.learners[name].record.close_iteration(row | rate)
            rows = [pair.learners[name].record.rows[-1] | {"agent": name} for name in scores]
            for callback in self.callbacks:
                callback.on_results(self, pair, rows)

    def _score(self, pair: ActivePassivePair, name: str, iteration: int) -> tuple[Row, list[np.ndarray]]:
        """The start of the learner's row, and states that it visited if a probe wants them."""
        started = time.perf_counter()
        evaluation = pair.evaluator.run(
            pair.learners[name].policy,
            steps=self.settings.eval_steps,
            iteration=iteration,
            keep_visited=name != "active" and any(isinstance(probe, Visited) for probe in self._probes),
            parallel=self._parallel,
            interrupted=self._interrupted,
        )
        now = time.perf_counter()
        row: Row = {"iteration": iteration, "step": pair.step, "eval_episodes": 0, "wall_time": time.time()}
        row["elapsed_seconds"] = pair.elapsed_seconds + now - self._clock
        if evaluation and evaluation.returns:
            row["eval_return"], row["eval_episodes"] = (
                statistics.fmean(evaluation.returns),
                len(evaluation.returns),
            )
            row["eval_steps_per_s"] = evaluation.steps / (now - started)
            if pair.space.reference_scores:
                random, human = pair.space.reference_scores
                row["human_normalized_score"] = (row["eval_return"] - random) / (human - random)
        return row, evaluation.visited if evaluation else []

    def _interrupted(self) -> bool:
        if time.perf_counter() >= self._next_progress:
            self._notify("on_progress")
            self._next_progress = time.perf_counter() + PROGRESS_SECONDS
        return self.stop_requested

    def _notify(self, hook: str) -> None:
        if self._engine and self.callbacks:
            self._engine.wait()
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
