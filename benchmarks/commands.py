"""Recording, exporting and evaluating a run, as whole commands."""

import tempfile
import timeit
from functools import partial

from benchmarks.timing import TANDEMRL, pinned, print_table

PLAY = (
    "env=minatar trainer.iterations=1 trainer.train_steps=100000 trainer.eval_steps=0 replay.capacity=10000"
)


def run() -> None:
    with tempfile.TemporaryDirectory() as folder:
        play = f"{PLAY} agent.update_period=100 trainer.device=cpu"
        commands = {
            "100,000 MinAtar steps with few updates": f"{play} output_dir={folder}/plain",
            "The same, recorded": f"{play} replay.record=true output_dir={folder}/run",
            "Exporting them": f"export {folder}/run",
            "Evaluating 1,000 episodes of each agent": f"evaluate {folder}/run --episodes 1000",
        }
        seconds = {
            name: timeit.timeit(partial(pinned, [*TANDEMRL, *typed.split()]), number=1)
            for name, typed in commands.items()
        }
    print_table(("Command", "Seconds"), ([name, f"{each:.1f}"] for name, each in seconds.items()))
