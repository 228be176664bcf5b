"""How long the paper's studies would take on one GPU, from a short stretch of each in steady state."""

from collections.abc import Iterator

from benchmarks import peers
from benchmarks.timing import print_table, steady_rates

STEADY = "epsilon.start=0.01 trainer.iterations=2"
# Overrides; seeds; the paper's training steps and evaluation steps, both agents', for each seed.
STUDIES = {
    "Atari, five seeds, 200M frames": (
        "env=atari env.game=seaquest replay.warmup=200 trainer.train_steps={train} trainer.eval_steps={eval} "
        "env.max_episode_steps=400",
        5,
        50e6,
        2 * 201 * 125e3,
    ),
    "MinAtar, ten seeds": (
        "env=minatar replay.warmup=200 trainer.train_steps={train} trainer.eval_steps={eval}",
        10,
        10e6,
        2 * 11 * 125e3,
    ),
}


def run(baseline: list[str], device: str) -> None:
    print_table(("Study", "Training steps/s a seed", "Evaluation steps/s", "Projected hours"), _rows(device))
    peers.run(["minatar", "atari"], {"plain PyTorch": baseline}, 1, device)


def _rows(device: str) -> Iterator[list[str]]:
    # On a CPU, this only shows that the section runs.
    length = {"train": 220, "eval": 20} if device == "cpu" else {"train": 5000, "eval": 10_000}
    for name, (overrides, seeds, training, evaluation) in STUDIES.items():
        typed = f"-m seed=range({seeds}) {STEADY} {overrides.format(**length)} trainer.device={device}"
        rates = steady_rates(typed.split(), cores=None)
        train, evaluate = rates["train_steps_per_s"], rates["eval_steps_per_s"]
        # Seeds train in lockstep, and are evaluated one after another.
        hours = (training / train + seeds * evaluation / evaluate) / 3600
        yield [name, f"{train:,.0f}", f"{evaluate:,.0f}", "" if device == "cpu" else f"{hours:.1f}"]
