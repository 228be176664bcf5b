"""One run on two cores, and the time until the command answers or starts to train."""

import subprocess
import time
from collections.abc import Iterable, Iterator
from functools import partial

from benchmarks.timing import SUITES, TANDEMRL, Figures, in_turns, print_table, steady_rates, wall_clock

ONE_UPDATE = (
    "trainer.iterations=1 trainer.train_steps=4 replay.warmup=4 trainer.eval_steps=0 trainer.device=cpu"
)


def run(suites: Iterable[str], repeats: int) -> None:
    print_table(("Suite", "Training steps/s, one core", "Two cores", "Speed-up"), _two_cores(suites, repeats))
    measures = {typed: partial(_answer, typed) for typed in ("--help", "trainer.itreations=3")}
    measures |= {
        f"env={suite}, one update, and exit": partial(wall_clock, [f"env={suite}", *ONE_UPDATE.split()])
        for suite in SUITES
    }
    times = in_turns(measures, repeats)
    print_table(("Command", "Seconds"), ([name, f"{each['seconds']:.1f}"] for name, each in times.items()))


def _two_cores(suites: Iterable[str], repeats: int) -> Iterator[list[str]]:
    for suite in suites:
        on = partial(
            partial, steady_rates, [*SUITES[suite].split(), "trainer.eval_steps=0", "trainer.device=cpu"]
        )
        rates = in_turns({"one": on(cores=1), "two": on(cores=2)}, repeats)
        one, two = (each["train_steps_per_s"] for each in rates.values())
        yield [suite, f"{one:,.0f}", f"{two:,.0f}", f"{two / one:.2f}x"]


def _answer(typed: str) -> Figures:
    started = time.perf_counter()
    subprocess.run([*TANDEMRL, typed], capture_output=True)
    return {"seconds": time.perf_counter() - started}
