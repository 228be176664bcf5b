"""Which pairs the compiled loop can train, and their state as that loop takes it."""

from collections.abc import Collection, Sequence

import numpy as np
import torch

from tandemrl.acting.collector import Collector
from tandemrl.algorithms import DQN, MonteCarlo, Sarsa
from tandemrl.execution.cpu import loss
from tandemrl.execution.cpu.passes import NarrowPasses, aligned, dense_layouts, scaling
from tandemrl.execution.cpu.policies import DensePolicy
from tandemrl.kernels import dense, loop
from tandemrl.kernels.ring import RETURNS
from tandemrl.optim import Adam
from tandemrl.replay import Horizon
from tandemrl.tandem.learner import Learner, Route
from tandemrl.tandem.pair import ActivePassivePair
from tandemrl.tandem.update import SHARED

# The active learner's outputs that the loop can hand on, and the passes that they come from.
KEPT_PASSES = {"online": loop.ONLINE, "next_online": loop.NEXT_ONLINE, "next_target": loop.NEXT_TARGET}
KEPT = {"q": "online", "next_q": "next_online", "next_target_q": "next_target"} | {n: n for n in KEPT_PASSES}


def can_learn(learner: Learner, route: Route) -> bool:
    """Whether its network, its rule and its optimizer all have kernels in the loop."""
    algorithm, optimizer = learner.spec.algorithm, learner.spec.optimizer
    bootstrap = getattr(type(algorithm), "bootstrap", None)
    if not (learner.pure and route.passes is NarrowPasses and route.backward):
        return False
    if bootstrap not in (None, DQN.bootstrap, Sarsa.bootstrap) or algorithm.extra_batches:
        return False
    plain_adam = type(optimizer) is Adam and not (optimizer.weight_decay or optimizer.clip_norm)
    return plain_adam and optimizer.schedule == "constant" and not algorithm.overrides("after_update")


def draws(pair: ActivePassivePair, without: Collection[str]) -> dict[str, tuple[int, int, Horizon]]:
    """For each sample of an update, the key of its random numbers, its window and its horizon."""
    found = {SHARED: (pair.sampler.key, pair.replay_settings.capacity, pair.active.spec.horizon)}
    for name, agent in pair.passive.items():
        if agent.started and name not in without:
            found |= {
                each: (key, agent.window, agent.learner.spec.horizon) for each, key in agent.keys.items()
            }
    return found


def stretch(pair: ActivePassivePair, without: Collection[str], length: int) -> loop.Stretch:
    """Room for `length` updates. Its keys are those of `pair`."""
    space, size, drawn = pair.space, pair.replay_settings.batch_size, draws(pair, without).values()
    scale, offset = scaling(space)
    return loop.Stretch(
        steps=np.empty(0, np.int64),
        snapshot=np.empty(0, np.int64),
        draws=np.array([(key, window, horizon.steps) for key, window, horizon in drawn], np.int64),
        gammas=np.array([horizon.gamma for *_, horizon in drawn], float),
        frames=np.empty((length, len(drawn), size, 2, *space.frame), space.dtype),
        table=np.empty((length, len(drawn), size, RETURNS + len(pair.discounts)), np.float32),
        scale=scale,
        offset=offset,
        uniform=np.empty(size),
        numbers=np.empty(size, np.int64),
        slots=np.empty((2, size), np.int64),
    )


def learner_arrays(
    learner: Learner,
    pair: ActivePassivePair,
    samples: Sequence[int],
    *,
    length: int,
    snapshots: int,
    kept: Collection[str] = (),
) -> loop.Learner:
    """`samples` are those that it steps on. `kept` are the passes whose outputs others read."""
    spec, tensors, (layout,) = learner.spec, learner.tensors, dense_layouts(learner.online)
    optimizer, size = spec.optimizer, pair.replay_settings.batch_size
    assert isinstance(optimizer, Adam)
    rows, row, actions = int(layout[:, 2].sum()) + 1, dense.row_length(size), pair.space.actions
    online, units = tensors["online"], aligned(rows, row)
    units[-1] = 1
    parts = (
        online,
        tensors["target"],
        torch.zeros_like(online),
        *(tensors[n] for n in ("mean", "square", "count")),
    )
    return loop.Learner(
        tensors=tuple(part.numpy() for part in parts),  # type: ignore[arg-type]
        layout=layout,
        rule=_rule(learner, pair, kept),
        adam=optimizer.kernel_settings(optimizer.lr),
        trained=learner.online.offset(learner.fixed_layers),
        tau=np.float32(spec.tau or 0),
        target_period=spec.target_period,
        samples=np.array(samples, np.int64),
        outputs=aligned(length if kept else 1, len(KEPT_PASSES), actions, row),
        losses=np.empty((length, len(samples), 2), np.float32),
        snapshots=aligned(snapshots, len(online)),
        units=units,
        flow=aligned(rows, row),
        d_outputs=aligned(actions, row),
        numbers=aligned(4, size),
        action=np.empty(size, np.int64),
        usable=np.empty(size, bool),
    )


def _rule(learner: Learner, pair: ActivePassivePair, kept: Collection[str]) -> loop.Rule:
    algorithm, gamma = learner.spec.algorithm, learner.spec.discount
    kind, policy, from_active = loop.SARSA, loop.NEXT_TARGET, (False, False)
    if isinstance(algorithm, MonteCarlo):
        kind = loop.MONTE_CARLO
    elif isinstance(algorithm, DQN):
        kind, policy = loop.Q_LEARNING, loop.NEXT_ONLINE if algorithm.double else loop.NEXT_TARGET
        from_active = algorithm.policy_from_active, algorithm.values_from_active
    reads = {KEPT_PASSES[name] for name in kept}
    if kind == loop.Q_LEARNING and not from_active[0]:
        reads.add(policy)
    if kind != loop.MONTE_CARLO and not from_active[1]:
        reads.add(loop.NEXT_TARGET)
    computes = loop.NEXT_ONLINE in reads, loop.NEXT_TARGET in reads
    returns = RETURNS + pair.discounts.index(gamma)
    return loop.Rule(kind, policy, computes, from_active, np.float32(gamma), returns, *loss.shape(algorithm))


def player(pair: ActivePassivePair) -> loop.Player | None:
    """The active agent in its environment, if the loop can play that in this phase."""
    collector, policy, epsilon = pair.collector, pair.active.policy, pair.epsilon
    assert isinstance(collector, Collector)
    if not (pair.phase.collects and isinstance(policy, DensePolicy)):
        return None
    warmup, fixed = pair.replay_settings.warmup, pair.phase.epsilon
    ends = (epsilon.start, epsilon.end) if fixed is None else (fixed, fixed)
    return policy.player(collector.env, ends, (warmup, warmup + epsilon.decay_steps), collector.keys)
