"""Times the real command, pinned to one core, in turns with what it is compared to."""

import argparse
import shlex
import sys
from pathlib import Path

import torch

from benchmarks import commands, features, gpu, modes, peers, r2d2, sweeps, widths
from benchmarks.timing import SUITES
from tandemrl.runs.provenance import processor
from tandemrl.utils.runtime import resolve_device

SECTIONS = ("peers", "widths", "modes", "features", "sweeps", "r2d2", "commands", "gpu")


def main() -> None:
    parser = argparse.ArgumentParser("make bench", description=__doc__)
    parser.add_argument(
        "--section", action="append", choices=SECTIONS, help="default: gpu if there is one, else the others"
    )
    parser.add_argument("--suite", action="append", choices=SUITES, help="default: all; features: cartpole")
    parser.add_argument("--repeats", type=int, default=3, help="each figure is the median of this many")
    parser.add_argument("--device", default="auto", help="for the peers, features and gpu sections")
    parser.add_argument(
        "--peer",
        action="append",
        default=[],
        metavar="NAME=COMMAND",
        help="a command whose last line is JSON with train_steps_per_s and, optionally, eval_steps_per_s. "
        "{suite} is replaced by cartpole, minatar or atari",
    )
    parser.add_argument(
        "--jax", metavar="PYTHON", help="for the widths section: an interpreter that can run fused_jax.py"
    )
    options = parser.parse_args()
    device = resolve_device(options.device)
    sections = options.section or (SECTIONS[-1:] if device.type == "cuda" else SECTIONS[:-1])
    hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else processor()
    print(f"{hardware}, torch {torch.__version__}")
    baseline = [
        sys.executable,
        str(Path(__file__).with_name("plain_torch.py")),
        "{suite}",
        f"--device={device}",
    ]
    rivals = {"plain PyTorch": baseline}
    rivals |= {
        name: shlex.split(command) for name, _, command in (text.partition("=") for text in options.peer)
    }
    if "peers" in sections:
        peers.run(options.suite or SUITES, rivals, options.repeats, str(device))
    if "widths" in sections and options.jax:
        widths.run(options.jax, options.repeats)
    elif "widths" in sections:
        print("The widths section needs --jax.")
    if "modes" in sections:
        modes.run(options.suite or SUITES, options.repeats)
    if "gpu" in sections:
        gpu.run(baseline, str(device))
    if "features" in sections:
        for suite in options.suite or ["cartpole"]:
            features.run(suite, options.repeats, str(device))
    if "sweeps" in sections:
        sweeps.run(options.repeats)
    if "r2d2" in sections:
        r2d2.run(options.repeats)
    if "commands" in sections:
        commands.run()


if __name__ == "__main__":
    main()
