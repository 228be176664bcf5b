"""Training and evaluation speed beside other implementations."""

import json
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from functools import partial

from benchmarks.timing import SUITES, Figures, in_turns, pinned, print_table, steady_rates

RATES = ("train_steps_per_s", "eval_steps_per_s")


def run(suites: Iterable[str], rivals: Mapping[str, list[str]], repeats: int, device: str) -> None:
    header = "Suite", "Code", "Training steps/s", "tandemrl is", "Evaluation steps/s", "tandemrl is"
    print_table(header, (row for suite in suites for row in _rows(suite, rivals, repeats, device)))


def _rows(suite: str, rivals: Mapping[str, list[str]], repeats: int, device: str) -> Iterator[list[str]]:
    typed, cores = [*SUITES[suite].split(), f"trainer.device={device}"], 1 if device == "cpu" else None
    measures = {"tandemrl": partial(steady_rates, typed, cores=cores)}
    if suite == "atari" or device != "cpu":  # On a CPU, the other two networks stay in float32.
        bf16 = [*typed, "trainer.precision=bf16-mixed", "trainer.eval_steps=0"]
        measures["tandemrl, bf16-mixed"] = partial(steady_rates, bf16, cores=cores)
    measures |= {name: partial(_rival, command, suite, cores) for name, command in rivals.items()}
    figures = in_turns(measures, repeats)
    for name, rates in figures.items():
        cells = [suite, name]
        for key in RATES:
            if key not in rates:
                cells += ["" if rates else "did not run", ""]
            else:
                ratio = figures["tandemrl"][key] / rates[key]
                cells += [f"{rates[key]:,.0f}", "" if name.startswith("tandemrl") else f"{ratio:.2f}x"]
        yield cells


def _rival(command: list[str], suite: str, cores: int | None) -> Figures:
    try:
        return json.loads(
            pinned([part.replace("{suite}", suite) for part in command], cores=cores).splitlines()[-1]
        )
    except subprocess.CalledProcessError:  # Not every peer has every suite.
        return {}
