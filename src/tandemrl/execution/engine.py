"""The steps of one phase: the active side plays and learns, and hands its batches on to the followers."""

from collections.abc import Callable, Collection, Sequence
from functools import partial

from tandemrl.execution import stretches
from tandemrl.execution.cpu.stacked import stack_updates
from tandemrl.execution.cuda.lockstep import Lockstep
from tandemrl.execution.plan import Plan
from tandemrl.execution.sides import Captured, Direct, Side
from tandemrl.execution.stretches import Handover, InTurn, SecondCore
from tandemrl.tandem import diagnostics
from tandemrl.tandem.pair import ActivePassivePair
from tandemrl.tandem.update import Draw

# The most steps played between two looks at the clock.
_LONGEST_PLAY = 64


class Engine:
    """Runs `pairs` in lockstep by the `plan`, without the passive learners that have `ended`."""

    def __init__(self, pairs: Sequence[ActivePassivePair], plan: Plan, ended: Collection[str] = ()) -> None:
        self._pairs, self._plan, self.phase, self.ended = pairs, plan, pairs[0].phase, ended
        self._updates, seeds = [pair.make_update(without=ended) for pair in pairs], [p.seed for p in pairs]
        leading, following = zip(*(update.split(plan.followers) for update in self._updates), strict=True)
        self._leaders, self._followers = Side(leading, seeds), Side(following, seeds)
        self._runner: Direct | Captured | None = None
        self._lane = InTurn(self._follow, 1)
        self._lockstep = None
        if plan.graphs and not (pairs[0].sequence_layout or pairs[0].guest):
            self._lockstep = Lockstep(pairs, self.catch_up)

    def run(self, until: int, *, measure_from: int | None, interrupted: Callable[[], bool]) -> None:
        """Train up to agent step `until`. Diagnostics count updates from `measure_from`, unless None."""
        pairs, lead = self._pairs, self._pairs[0]
        specs = [learner.spec for learner in lead.learners.values()]
        resets, copies = {spec.reset_period for spec in specs} - {0}, {spec.target_period for spec in specs}
        periods = {lead.update_period, *resets, *copies}
        while lead.step < until and not interrupted():
            if any(lead.step % period == 0 for period in resets):  # After any evaluation at this step.
                self.catch_up()
                for pair in pairs:
                    pair.reset_weights()
            if not self._play(min(_LONGEST_PLAY, until - lead.step, *(p - lead.step % p for p in periods))):
                continue
            if lead.update_due:
                since = None if measure_from is None else (lead.step - measure_from) // lead.update_period
                self._lead(measures=since is not None and since % diagnostics.PERIOD == 0)
            if any(lead.step % period == 0 for period in copies):
                self._leaders.sync_targets(lead.step - 1, lead.step)
                self._lane.hand_on(Handover(lead.step))

    def _play(self, steps: int) -> bool:
        """False if remote actors have yet to deliver these steps."""
        if self._lockstep:
            self._lockstep.play(steps)
            return True
        if self._pairs[0].sequence_layout:  # Passive networks follow the actors' play, with their own states.
            self.catch_up()
        return all(pair.play(steps) for pair in self._pairs)

    def _lead(self, *, measures: bool) -> None:
        step, draws = self._pairs[0].step, [pair.draw() for pair in self._pairs]
        runner = self._runner = self._runner or self._start(draws)
        seen = list(map(diagnostics.measure_active, self._updates, draws)) if measures else []
        for update, compared in zip(self._leaders.updates, seen, strict=False):
            diagnostics.measure_passive(update, compared)
        self._leaders.learn(
            step,
            partial(runner.lead, draws, lambda batches: self._lane.hand_on(Handover(step, batches, seen))),
        )
        for pair, update in zip(self._pairs, self._updates, strict=True):
            pair.after_update(update)

    def _follow(self, stretch: Sequence[Handover]) -> None:
        followers = self._followers
        for step, batches, seen in stretch:
            if batches is None:
                followers.sync_targets(step - 1, step)
            elif self._runner and followers.updates[0].passive:
                for update, compared in zip(followers.updates, seen, strict=False):
                    diagnostics.measure_passive(update, compared)
                followers.learn(step, partial(self._runner.follow, batches))

    def _start(self, draws: Sequence[Draw]) -> Direct | Captured:
        """Stacks and graphs are tried on an example first, so they are made at the first update."""
        plan = self._plan
        self.catch_up()
        if plan.graphs:
            return Captured(self._leaders.updates, self._followers.updates, draws)
        if plan.lane == "second core" and self._followers.updates[0].passive:
            self._lane = SecondCore(self._follow)
        else:
            size = sum(tensor.nbytes for draw in draws for each in draw.samples.values() for tensor in each)
            length = min(stretches.STRETCH_BYTES // size, stretches.LONGEST_STRETCH)
            self._lane = InTurn(self._follow, max(1, length))
        if plan.stacked and (together := stack_updates(self._updates, draws)):
            return Direct([together], plan.followers, stacked=True)
        return Direct(self._updates, plan.followers, stacked=False)

    def catch_up(self) -> None:
        """Let the followers make their outstanding updates. Call it before reading or writing one."""
        self._lane.catch_up()

    def settle(self) -> None:
        """Bring all learners and their records up to date. Raises if the active learner has diverged."""
        self.catch_up()
        self._leaders.read_losses()
        self._followers.read_losses()

    def close(self) -> None:
        self._lane.close()
        del self._lane, self._lockstep  # They refer back to this, and would keep the replays alive.
