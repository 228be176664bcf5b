"""What priorities, an actor, a sequence on the wire and an update cost, and what a second worker gains."""

import pickle
import statistics
import time
import timeit
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch

from benchmarks.timing import SUITES, configured, in_turns, pair_of, print_table, steady_rates
from tandemrl import ActivePassivePair, Trainer
from tandemrl.acting.actors import remote
from tandemrl.execution.plan import acting_learner
from tandemrl.replay.priorities import Priorities
from tandemrl.utils.runtime import runtime

CPU = torch.device("cpu")
ATARI = "experiment=r2d2 env.game=seaquest trainer.device=cpu trainer.eval_steps=0"
# Nothing is learnt, so the actors set the pace. An iteration is about one round.
COLLECTING = (
    f"{ATARI} collector=dask collector.actors=24 trainer.iterations=3 "
    "trainer.train_steps=9600 replay.capacity=200000 trainer.threads=1"
)


def run(repeats: int) -> None:
    with runtime(CPU, 1):
        print_table(("A million priorities", "Draw and update, ms", "Update, ms", "Share"), _priorities())
        print_table(("R2D2 on Atari, one core", "Cost"), _costs())
    on = partial(partial, steady_rates, cores=2)
    measures = {str(count): on([*COLLECTING.split(), f"collector.workers={count}"]) for count in (1, 2)}
    one, two = (each["train_steps_per_s"] for each in in_turns(measures, repeats).values())
    header = "Atari steps/s into the replay, one worker", "Two workers", "Speed-up"
    print_table(header, [[f"{one:,.0f}", f"{two:,.0f}", f"{two / one:.2f}x"]])


def _ready(overrides: str, steps: int) -> ActivePassivePair:
    pair = pair_of(configured(overrides))
    Trainer(iterations=1, train_steps=steps, device="cpu", threads=1).setup(pair)
    pair.enter(0)
    pair.play(steps)
    return pair


def _priorities() -> Iterator[list[str]]:
    """In turns with real updates, which push the tree out of the cache."""
    generator, priorities = np.random.default_rng(0), Priorities(10**6, exponent=0.6, importance=0.6)
    priorities.choose(generator.random(1), 10**6)
    priorities.update(np.arange(10**6), generator.exponential(size=10**6))
    count = 10**6
    for suite, overrides in SUITES.items():
        pair, times = _ready(f"{overrides} replay.priority_exponent=0.6", 500), []
        update = pair.make_update()
        for _ in range(30 if suite == "atari" else 300):
            uniform, started = pair.sampler.uniform(), time.perf_counter()
            numbers, _ = priorities.choose(uniform, count := count + 4)
            chosen = time.perf_counter()
            update(pair.draw())
            errors, updated = update.priorities.numpy(), time.perf_counter()
            priorities.update(numbers, errors)
            times.append((chosen - started + time.perf_counter() - updated, updated - chosen))
        tree, whole = (1000 * statistics.median(each) for each in zip(*times, strict=True))
        yield [suite, f"{tree:.3f}", f"{whole:.1f}", f"{tree / whole:.1%}"]


def _costs() -> Iterator[list[str]]:
    pair = _ready(f"{ATARI} collector.actors=16 replay.capacity=20000 replay.warmup=2000", 2000)
    weights = [learner.tensors["online"].numpy() for learner in pair.everyone]
    learners = [partial(acting_learner, learner.spec, pair.space) for learner in pair.everyone]
    request = remote.Request("benchmark", pair.collector.spec, learners, range(16), 0, 400, 0.4, [range(16)])
    rollout, steps = remote.play(request, weights), 16 * 400
    remote.forget("benchmark", [])
    yield ["An actor's step, with both networks", f"{1000 * rollout.seconds / steps:.2f} ms"]
    yield [
        "A sequence's 40 new steps on the wire",
        f"{len(pickle.dumps(rollout)) / steps * 40 / 1000:.1f} kB",
    ]
    yield ["Both networks' weights", f"{sum(each.nbytes for each in weights) / 1e6:.0f} MB"]
    draw, update = pair.draw(), pair.make_update()
    yield ["Drawing 64 sequences", f"{min(timeit.repeat(pair.draw, number=1, repeat=3)):.2f} s"]
    yield [
        "An update of both learners",
        f"{min(timeit.repeat(lambda: update(draw), number=1, repeat=2)):.1f} s",
    ]
    started = time.perf_counter()
    for row in remote.unpacked([rollout], pair.space):
        pair.replay.add(row.frames, row.table, row.memories and row.memories[0])
    yield ["Unpacking and storing a step", f"{1e6 * (time.perf_counter() - started) / steps:.0f} µs"]
