"""Whole sweeps by the wall clock, start-up, evaluation and checkpoints included."""

import os
import tempfile
from collections.abc import Iterator
from functools import partial

from benchmarks.timing import in_turns, print_table, wall_clock

FIVE = "passive.optimizer.lr=1e-4,2e-4,5e-4,1e-3,2e-3"
SHARING = {
    "Five passive variants": f"{FIVE} trainer.iterations=8",
    "Five variants forked halfway": f"{FIVE} trainer.iterations=12 schedule=fork_fixed_policy "
    "schedule.fork_iteration=6",
    "Ten seeds, width 32": "seed=range(10) network.width=32 trainer.iterations=40",
}
CORES = "seed=0,1 trainer.iterations=30"
MANY = (
    "seed=range(100) optimizer.lr=range(1,11) network.width=4 trainer.iterations=1 trainer.train_steps=1 "
    "trainer.eval_steps=0"
)


def run(repeats: int) -> None:
    print_table(("Sweep", "Seconds", "Against", "Seconds", "Speed-up"), _comparisons(repeats))
    with tempfile.TemporaryDirectory() as folder:
        times = [wall_clock(_sweep(MANY), folder=folder)["seconds"] for _ in range(2)]
    print_table(
        ("1,000 one-step jobs", "Seconds"),
        zip(("Run", "Found complete"), (f"{t:.0f}" for t in times), strict=True),
    )


def _comparisons(repeats: int) -> Iterator[list[str]]:
    cases = [
        (
            name,
            partial(wall_clock, _sweep(text)),
            "one by one",
            partial(wall_clock, _sweep(f"{text} sweep.group=false")),
        )
        for name, text in SHARING.items()
    ]
    if len(os.sched_getaffinity(0)) > 1:
        on = partial(partial, wall_clock, _sweep(CORES))
        cases.append(("Two seeds on two cores", on(cores=2), "one core", on(cores=1)))
    for name, ours, against, theirs in cases:
        fast, slow = (each["seconds"] for each in in_turns({name: ours, against: theirs}, repeats).values())
        yield [name, f"{fast:.0f}", against, f"{slow:.0f}", f"{slow / fast:.2f}x"]


def _sweep(text: str) -> list[str]:
    return ["-m", "trainer.device=cpu", *text.split()]
