"""The one place that chooses how a run is computed. It goes by fixed rules, never by a timing."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch

from tandemrl.acting.policy import Policy
from tandemrl.envs import Space
from tandemrl.execution.cpu import loop, loss, minatar
from tandemrl.execution.cpu.passes import KernelPasses, NarrowPasses, is_dense
from tandemrl.execution.cpu.policies import DensePolicy
from tandemrl.execution.cpu.wide import WidePasses
from tandemrl.kernels.definitions import DEFINITIONS, stands_in
from tandemrl.networks.passes import Passes
from tandemrl.replay.ring import has_small_frames
from tandemrl.settings import Epsilon
from tandemrl.tandem.learner import Learner, Route
from tandemrl.tandem.learner_spec import LearnerSpec
from tandemrl.tandem.pair import ActivePassivePair
from tandemrl.tandem.passive import PassiveAgent
from tandemrl.tandem.update import SHARED

CPU = torch.device("cpu")
# From this size on, bfloat16 beats the float32 kernels.
_WEIGHTS_FOR_BFLOAT16 = 2_000_000
# A smaller dense network's time goes to Python, which runs one thread at a time.
_WEIGHTS_FOR_A_SECOND_CORE = 200_000
# The compiled loop spends next to none in Python. Below this, waking a thread costs more than it saves.
_COMPILED_WEIGHTS_FOR_A_SECOND_CORE = 1000

Lane = Literal["in turn", "second core", "during play"]


@dataclass(frozen=True)
class Plan:
    """How pairs that train together are computed. No choice but `routes` changes a bit of the results.

    Attributes:
        routes: By learner, its kernels or plain torch.
        compiled: The learners that the compiled loop trains: none, or the active one and some followers.
        stacked: The other learners' updates are one update on all seeds' stacked tensors.
        graphs: Updates and acting are captured in CUDA graphs.
        followers: The passive learners that run behind the active side. The others update in step with it.
        lane: Where the followers run.
        edited: The kernels whose torch definitions have been edited, and therefore run in their place.
    """

    routes: dict[str, Route]
    compiled: tuple[str, ...]
    stacked: bool
    graphs: bool
    followers: tuple[str, ...]
    lane: Lane
    edited: tuple[str, ...]

    def describe(self) -> dict[str, Any]:
        """As `run.json` records it."""
        learners = {
            name: {
                "passes": route.passes.name,
                "loss": "kernel" if route.backward else "torch",
                "policy": route.policy.name,
                "runs": self._runs(name),
                "compiled": name in self.compiled,
            }
            for name, route in self.routes.items()
        }
        return {
            "stacked": self.stacked,
            "graphs": self.graphs,
            "edited": [*self.edited],
            "learners": learners,
        }

    def _runs(self, name: str) -> str:
        if name not in self.followers:
            return "in step"
        return "in turn" if self.compiled and name not in self.compiled else self.lane


def choose(
    pairs: Sequence[ActivePassivePair],
    device: torch.device,
    *,
    threads: int = 1,
    mixed_precision: bool = False,
    spare_core: bool = False,
    graphs: bool = False,
) -> Plan:
    """`spare_core` and `graphs` say that a second core, and CUDA graphs, may be used."""
    stands_in.cache_clear()
    pair, routes = pairs[0], {}
    for name, learner in zip(("active", *pair.passive), pair.everyone, strict=True):
        has_dataset = name in pair.passive and pair.passive[name].settings.dataset
        weighted = pair.sequence_layout or (pair.sampler.priorities and not has_dataset)
        routes[name] = _route(learner, device, threads, mixed_precision, not (weighted or pair.rescales))
    graphs = graphs and all(learner.pure for learner in pair.everyone)
    free = {name: agent for name, agent in pair.passive.items() if _may_follow(agent)}
    lane: Lane = "in turn"
    compiled: tuple[str, ...] = ()
    if graphs:  # A graph hands on no outputs.
        lane = "during play"
        free = _about_half(
            pair, {n: a for n, a in free.items() if not a.learner.spec.algorithm.active_outputs}
        )
    elif device.type == "cpu" and _suits_the_loop(pair, routes["active"]):
        learners = zip(routes.items(), pair.everyone, strict=True)
        compiled = tuple(name for (name, route), learner in learners if loop.can_learn(learner, route))
        busy = pair.active.online.offsets[-1] >= _COMPILED_WEIGHTS_FOR_A_SECOND_CORE
        if spare_core and len(pairs) == 1 and busy and compiled[1:]:
            lane = "second core"
    elif spare_core and len(pairs) == 1 and device.type == "cpu":
        large = {name: agent for name, agent in free.items() if _suits_a_second_core(agent.learner)}
        if large:
            lane, free = "second core", _about_half(pair, large)
    edited = tuple(kernel for kernel in DEFINITIONS if device.type == "cpu" and not stands_in(kernel))
    in_torch = len(compiled) < len(routes)
    stacked = in_torch and len(pairs) > 1 and device.type == "cpu" and not graphs and can_stack(pair)
    return Plan(routes, compiled, stacked, graphs, tuple(free), lane, edited)


def is_narrow(pair: ActivePassivePair) -> bool:
    """Whether its batches and networks are of the kind whose seeds gain from stacking on a CPU."""
    if pair.sequence_layout or pair.sampler.priorities:
        return False
    clips = any(each.spec.optimizer.clip_norm for each in pair.everyone)
    return not clips and all(_passes(each, CPU, 1, False) is NarrowPasses for each in pair.everyone)


def can_stack(pair: ActivePassivePair) -> bool:
    """Code that is not pure could mix the seeds in ways that no trial reveals."""
    return is_narrow(pair) and all(learner.pure for learner in pair.everyone)


def speed_up(learner: Learner) -> Learner:
    """Let a learner that only acts, on one CPU thread, use the kernels that suit it."""
    learner.to(CPU, _route(learner, CPU, 1, False, False))
    return learner


def acting_learner(spec: LearnerSpec, space: Space) -> Learner:
    return speed_up(Learner(spec, space, seed=0))


def _route(
    learner: Learner, device: torch.device, threads: int, mixed_precision: bool, plain_batches: bool
) -> Route:
    """It depends on this learner alone, so that no other learner can change its bits."""
    passes = _passes(learner, device, threads, mixed_precision)
    fuses = plain_batches and issubclass(passes, KernelPasses) and learner.online.readout.plain
    if fuses and loss.suits(learner.spec.algorithm) and stands_in("regression loss"):
        return Route(passes, _policy(learner, device, passes), loss.kernel_backward, mixed_precision)
    return Route(passes, _policy(learner, device, passes), None, mixed_precision)


def _passes(learner: Learner, device: torch.device, threads: int, mixed_precision: bool) -> type[Passes]:
    network = learner.online
    if device.type != "cpu" or learner.spec.algorithm.needs_autograd or not stands_in("dense network"):
        return Passes
    if mixed_precision and network.offsets[-1] >= _WEIGHTS_FOR_BFLOAT16:
        return Passes
    if NarrowPasses.suits(network):
        return NarrowPasses
    if is_dense(network) and threads == 1:  # With more threads, torch's products can use them all.
        return WidePasses
    if not stands_in("observations' scaling"):  # MinAtar's kernels rely on inputs of 0 and 1.
        return Passes
    return minatar.passes_for(network, learner.space) or Passes


def _policy(learner: Learner, device: torch.device, passes: type[Passes]) -> type[Policy]:
    algorithm, space = learner.spec.algorithm, learner.space
    if device.type != "cpu" or algorithm.overrides("scores") or algorithm.overrides("action_values"):
        return Policy
    if not all(map(stands_in, ("observations' scaling", "dense network", "greedy action"))):
        return Policy
    if is_dense(learner.online):
        return DensePolicy
    return minatar.policy_for(passes, space) or Policy


def _suits_the_loop(pair: ActivePassivePair, route: Route) -> bool:
    """Whether it can train the active side, and hand on all that the passive learners need."""
    if pair.sequence_layout or pair.sampler.priorities or not has_small_frames(pair.space):
        return False
    if type(pair) is not ActivePassivePair or type(pair.epsilon) is not Epsilon:  # They may play otherwise.
        return False
    for agent in pair.passive.values():
        read = {*agent.learner.spec.algorithm.active_outputs}
        is_kept = pair.schedule.active_learns and agent.step.batches == (SHARED,) and read <= {*loop.KEPT}
        if not _may_follow(agent) or agent.settings.dataset or (read and not is_kept):
            return False
    parts = "observations' scaling", "empty after_update", "adam", "compiled loop"
    return loop.can_learn(pair.active, route) and all(map(stands_in, parts))


def _may_follow(agent: PassiveAgent) -> bool:
    """Whether nothing reads or writes this learner while the active side plays and learns."""
    settings = agent.settings
    return agent.learner.pure and not (settings.own_data or settings.play_share or settings.tied_layers)


def _suits_a_second_core(learner: Learner) -> bool:
    return not is_dense(learner.online) or learner.online.offsets[-1] >= _WEIGHTS_FOR_A_SECOND_CORE


def _about_half(pair: ActivePassivePair, candidates: dict[str, PassiveAgent]) -> dict[str, PassiveAgent]:
    """The first candidates, which together take about half of an update's steps."""
    total, steps, chosen = 1 + sum(agent.settings.updates for agent in pair.passive.values()), 0, {}
    for name, agent in candidates.items():
        if 2 * steps < total:
            chosen[name] = agent
            steps += agent.settings.updates
    return chosen
