"""What each feature costs, against what its extra arithmetic and environment steps explain."""

from functools import partial

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.timing import SUITES, in_turns, print_table, steady_rates
from tandemrl import build
from tandemrl.config.composer import Composer
from tandemrl.config.study import Study

FORK = "schedule.fork_iteration=1"
# Passes over a batch in one update, through the active and the passive network; a backward pass counts
# as two. Then the number of agents that play.
FEATURES = {
    "plain": ("", 5, 5, 1),
    "no diagnostics": ("logging.diagnostics=false", 5, 5, 1),
    "active's targets": ("passive.targets=active_both", 5, 3, 1),
    "SARSA": ("passive=sarsa", 5, 4, 1),
    "Monte-Carlo": ("passive=monte_carlo", 5, 3, 1),
    "distillation": ("passive=distillation", 5, 3, 1),
    "QR-DQN": ("passive=qr_dqn", 5, 4, 1),
    "sticky actions": ("env.sticky_actions=0.25", 5, 5, 1),
    "passive replay size": ("passive.replay_capacity=500", 5, 5, 1),
    "two passive updates": ("passive.updates=2", 5, 10, 1),
    "own data": ("passive.own_data=0.2", 5, 5, 2),
    "one tied layer": ("passive.tied_layers=1", 5, 5, 1),
    "fixed policy": (f"schedule=fork_fixed_policy {FORK}", 0, 5, 1),
    "fixed replay": (f"schedule=fork_fixed_replay {FORK}", 0, 5, 0),
    "groundhog day": (f"schedule=groundhog {FORK}", 5, 5, 1),
}


def run(suite: str, repeats: int, device: str) -> None:
    base = [*SUITES[suite].split(), "trainer.eval_steps=0", f"trainer.device={device}"]
    measures = {name: partial(steady_rates, [*base, *row[0].split()]) for name, row in FEATURES.items()}
    measures["play"] = partial(steady_rates, [*base, "replay.warmup=50000"])
    seconds = {name: 1 / rates["train_steps_per_s"] for name, rates in in_turns(measures, repeats).items()}
    per_operation = (seconds["plain"] - seconds["play"]) / _arithmetic(base, *FEATURES["plain"][:3])
    rows = []
    for name, (overrides, active, passive, players) in FEATURES.items():
        explained = players * seconds["play"] + per_operation * _arithmetic(base, overrides, active, passive)
        ratios = (seconds[name] / seconds["plain"], explained / seconds["plain"])
        rows.append([name, f"{1 / seconds[name]:,.0f}", *(f"{ratio:.2f}" for ratio in ratios)])
    print_table(
        (f"Feature, on {suite}", "Training steps/s", "Time, plain = 1", "Explained by its work"), rows
    )


def _arithmetic(base: list[str], overrides: str, active_passes: int, passive_passes: int) -> int:
    config = Study(Composer(), [*base, *overrides.split()], multirun=False).first_job().config
    pair = build.pair(config, {"passive": config}, config.schedule.plain())
    total = 0
    for learner, passes in ((pair.active, active_passes), (pair.passive["passive"].learner, passive_passes)):
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            learner.online(torch.zeros(1, *pair.space.shape))
        total += passes * counter.get_total_flops()
    return total
