"""Training speed beside one fused JAX loop, from the narrowest networks to the paper's."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from benchmarks.timing import SUITES, Figures, in_turns, pinned, print_table, steady_rates

TASKS = ("cartpole", "acrobot", "mountaincar")
# By width, the iterations of 1,000 steps that take a lone seed about a second.
ITERATIONS = {4: 200, 16: 150, 32: 100, 64: 50, 128: 15, 512: 4}
MOST_SEEDS, WIDEST_FOR_MANY_SEEDS = 10, 64


def run(python: str, repeats: int) -> None:
    """`python` is an interpreter that has the libraries of `fused_jax.py`."""
    header = "Task", "Width", "Seeds", "Training steps/s", "Fused JAX", "tandemrl is"
    print_table(header, _rows([python, str(Path(__file__).with_name("fused_jax.py"))], repeats))


def _cases() -> Iterator[tuple[str, int, int, str, str]]:
    """The task, the width and the seeds, then our overrides and the peer's arguments."""
    for width, iterations in ITERATIONS.items():
        for seeds in (1, MOST_SEEDS) if width <= WIDEST_FOR_MANY_SEEDS else (1,):
            for task in TASKS:
                length = max(4, iterations // seeds)
                yield task, width, seeds, f"env={task} trainer.iterations={length}", task
    for game in ("Breakout", "SpaceInvaders"):
        ours = f"{SUITES['minatar']} env.game={game} network=minatar_2d"
        yield game, 128, 1, ours, f"minatar --conv2d --game={game}"


def _rows(peer: list[str], repeats: int) -> Iterator[list[str]]:
    for task, width, seeds, ours, theirs in _cases():
        typed = f"-m {ours} network.width={width} seed=range({seeds}) trainer.eval_steps=0 trainer.device=cpu"
        command = [*peer, *theirs.split(), f"--width={width}", f"--seeds={seeds}"]
        rates = in_turns(
            {"ours": partial(steady_rates, typed.split()), "JAX": partial(_peer, command)}, repeats
        )
        own, jax = seeds * rates["ours"]["train_steps_per_s"], rates["JAX"]["train_steps_per_s"]
        yield [task, str(width), str(seeds), f"{own:,.0f}", f"{jax:,.0f}", f"{own / jax:.1f}x"]


def _peer(command: list[str]) -> Figures:
    return json.loads(pinned(command).splitlines()[-1])
