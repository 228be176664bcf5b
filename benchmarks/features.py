"""What each feature costs, against what its extra arithmetic and environment steps explain."""

import itertools
import statistics
import tempfile
from collections.abc import Iterator

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.timing import SUITES, TANDEMRL, configured, pair_of, pinned, print_table
from tandemrl import Trainer
from tandemrl.algorithms import QRDQN
from tandemrl.config import build
from tandemrl.config.schema import Config
from tandemrl.tandem.learner import Learner

WARM_UP = 4
FORK = f"schedule.fork_iteration={WARM_UP}"
# Passes over a batch in one update, through the active and the passive network; a backward pass counts
# as two. Then the number of agents that play.
FEATURES: dict[str, tuple[str, float, float, int]] = {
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
    "five-step returns": ("agent.n_step=5", 5, 5, 1),
    "priorities": ("replay.priority_exponent=0.6", 5, 5, 1),
    "duelling": ("network.dueling=true", 5, 5, 1),
    "CQL": ("passive=cql", 5, 5, 1),
    "BCQ": ("passive=bcq", 5, 5, 1),
    "Munchausen": ("passive=munchausen", 5, 5, 1),
    "REM": ("passive=rem", 5, 4, 1),
    "layer normalisation": ("passive=layer_norm", 5, 5, 1),
    "weight decay": ("passive=weight_decay", 5, 5, 1),
    "resets": ("passive=resets passive.period=1024", 5, 5, 1),
    "90 % tandem": ("passive.play_share=0.1", 5, 5, 1),
    "dataset": ("passive.dataset={folder}/minari/replay-v0", 5, 5, 1),
    # On CartPole's turn of 64 updates: six passes over 1,024 states, four updates, and a Gram matrix.
    "all five probes": ("callbacks=probes", 6.3, 6.3, 1),
    "own loss (CHAIN)": ("passive=chain", 5, 9, 1),
    "own step (ReDo)": ("passive=redo", 5, 5, 1),
    "own network": ("passive.network=residual passive.network.width=512 passive.network.depth=1", 5, 5, 1),
    "torch's Adam": ("passive.optimizer._target_=torch.optim.Adam", 5, 5, 1),
}
# Steps in a turn. Turns are short and in one process, since the differences are below a machine's drift.
TURN = {"cartpole": 256, "minatar": 512, "atari": 64}
TURNS_PER_REPEAT = 5
OPERATIONS_PER_QUANTILE_PAIR = 10


def run(suite: str, repeats: int, device: str) -> None:
    turns = repeats * TURNS_PER_REPEAT
    base = f"{SUITES[suite]} trainer.device={device} trainer.eval_steps=0 replay.warmup={2 * TURN[suite]}"
    base += f" trainer.train_steps={TURN[suite]} trainer.iterations={WARM_UP + turns}"
    with tempfile.TemporaryDirectory() as folder:
        pinned([*TANDEMRL, *base.split(), "trainer.iterations=4", f"output_dir={folder}"], cores=None)
        pinned([*TANDEMRL, "export", folder])
        configs = {
            name: configured(f"{base} {row[0].format(folder=folder)}") for name, row in FEATURES.items()
        }
        configs["play"] = configured(f"{base} replay.warmup=50000")
        runs = {name: _turns(config) for name, config in configs.items()}
        rounds = [{name: next(each) for name, each in runs.items()} for _ in range(turns)]
    times = {name: statistics.median(each[name] / each["plain"] for each in rounds) for name in runs}
    per_operation = (1 - times["play"]) / _arithmetic(configs["plain"], *FEATURES["plain"][1:3])
    rows = []
    for name, (_, active, passive, players) in FEATURES.items():
        explained = players * times["play"] + per_operation * _arithmetic(configs[name], active, passive)
        rows.append([name, f"{times[name]:.2f}", f"{explained:.2f}"])
    print_table((f"Feature, on {suite}", "Time, plain = 1", "Explained by its work"), rows)


def _turns(config: Config) -> Iterator[float]:
    """The seconds of one iteration after another."""
    trainer = Trainer(callbacks=build.callbacks(config), **build.trainer_settings(config) | {"threads": 1})
    pair = pair_of(config)
    trainer.fit_together([pair], until_step=WARM_UP * config.trainer.train_steps)
    for iteration in itertools.count(WARM_UP + 1):
        before = pair.elapsed_seconds
        trainer.fit_together([pair], until_step=iteration * config.trainer.train_steps)
        yield pair.elapsed_seconds - before


def _arithmetic(config: Config, active_passes: float, passive_passes: float) -> float:
    space, total = build.space(config.env), 0.0
    for role, passes in (("active", active_passes), ("passive", passive_passes)):
        learner = Learner(build.learner(config, role), space, seed=0)
        with torch.no_grad(), FlopCounterMode(display=False) as counter:
            learner.online(torch.zeros(1, *space.shape))
        pairs = learner.online.readout.each**2 * isinstance(learner.spec.algorithm, QRDQN)
        total += passes * counter.get_total_flops() + OPERATIONS_PER_QUANTILE_PAIR * pairs
    return total
