"""What each feature costs, against what its extra arithmetic and environment steps explain."""

import itertools
import statistics
from collections.abc import Iterator

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.timing import SUITES, print_table
from tandemrl import ActivePassivePair, build
from tandemrl.config.composer import Composer
from tandemrl.config.schema import Config
from tandemrl.config.study import Study

WARM_UP = 4
FORK = f"schedule.fork_iteration={WARM_UP}"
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
# Steps in a turn. Turns are short and in one process, since the differences are below a machine's drift.
TURN = {"cartpole": 256, "minatar": 512, "atari": 64}
TURNS_PER_REPEAT = 5
OPERATIONS_PER_QUANTILE_PAIR = 10


def run(suite: str, repeats: int, device: str) -> None:
    turns = repeats * TURNS_PER_REPEAT
    base = f"{SUITES[suite]} trainer.device={device} trainer.eval_steps=0 replay.warmup={2 * TURN[suite]}"
    base += f" trainer.train_steps={TURN[suite]} trainer.iterations={WARM_UP + turns}"
    configs = {name: _config(f"{base} {row[0]}") for name, row in FEATURES.items()}
    configs["play"] = _config(f"{base} replay.warmup=50000")
    runs = {name: _turns(config) for name, config in configs.items()}
    rounds = [{name: next(each) for name, each in runs.items()} for _ in range(turns)]
    times = {name: statistics.median(each[name] / each["plain"] for each in rounds) for name in runs}
    per_operation = (1 - times["play"]) / _arithmetic(configs["plain"], *FEATURES["plain"][1:3])
    rows = []
    for name, (_, active, passive, players) in FEATURES.items():
        explained = players * times["play"] + per_operation * _arithmetic(configs[name], active, passive)
        rows.append([name, f"{times[name]:.2f}", f"{explained:.2f}"])
    print_table((f"Feature, on {suite}", "Time, plain = 1", "Explained by its work"), rows)


def _config(overrides: str) -> Config:
    """Of several values for a key, the last counts."""
    typed = {text.partition("=")[0]: text for text in overrides.split()}
    return Study(Composer(), list(typed.values()), multirun=False).first_job().config


def _pair(config: Config) -> ActivePassivePair:
    return build.pair(config, {"passive": config}, config.schedule.plain())


def _turns(config: Config) -> Iterator[float]:
    """Seconds per step, in one iteration after another."""
    trainer, pair = build.trainer(config, threads=1), _pair(config)
    for iteration in itertools.count(WARM_UP + 1):
        trainer.fit_together([pair], until_step=iteration * config.trainer.train_steps)
        yield 1 / pair.results[-1]["train_steps_per_s"]


def _arithmetic(config: Config, active_passes: int, passive_passes: int) -> int:
    pair, total = _pair(config), 0
    for learner, passes in ((pair.active, active_passes), (pair.passive["passive"].learner, passive_passes)):
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            learner.online(torch.zeros(1, *pair.space.shape))
        pairs = learner.online.outputs_per_action**2
        total += passes * counter.get_total_flops() + OPERATIONS_PER_QUANTILE_PAIR * pairs
    return total
