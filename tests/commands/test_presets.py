"""Each figure's preset holds the paper's study, and runs."""

from collections import Counter
from pathlib import Path

import pytest
from helpers import COMPOSER, SHORT, TESTS, TINY, command, jobs, results

from tandemrl.runs.folder import find_runs
from tandemrl.sweep.resources import Resources, check

# Games x values x seeds. Fork presets have one more value: the unforked run.
SIZES = {
    "tandem_atari": 4 * 5,
    "bootstrap_targets": 4 * 4 * 5,
    "exploration": 4 * 5 * 5,
    "sticky_actions": 4 * 2 * 5,
    "replay_size": 4 * 3 * 5,
    "fork_fixed_policy": 4 * 4 * 5,
    "fork_fixed_replay": 4 * 4 * 5,
    "fork_sarsa": 4 * 4 * 5,
    "own_data": 4 * 4 * 5,
    "architecture": 4 * 9 * 10,
    "tied_layers": 4 * 5 * 5,
    "atari57": 57 * 3,
    "tandem_classic": 4 * 10,
    "tandem_minatar": 5 * 10,
    "distillation": 4 * 2 * 5,
    "adam": 4 * 2 * 5,
    "passive_updates": 4 * 3 * 5,
    "replay_size_classic": 4 * 3 * 10,
    "fork_exploration": 4 * 6 * 5,
    "groundhog": 4 * 4 * 5,
    "fork_monte_carlo": 4 * 4 * 5,
    "fork_monte_carlo_fresh": 4 * 4 * 5,
    "fork_tied_layers": 3 * 16 * 5,
    "qr_dqn": 4 * 2 * 5,
}
ELSEWHERE = ["architecture", "tandem_classic", "replay_size_classic", "tandem_minatar"]


def test_every_preset_is_listed_here_and_in_the_manual():
    assert {*SIZES, "demo", "r2d2", "remedies"} == set(COMPOSER.options("experiment"))
    manual = (TESTS.parent / "docs/experiments.md").read_text()
    assert [name for name in SIZES if f"`{name}`" not in manual] == []


@pytest.mark.parametrize("name", SIZES)
def test_the_whole_study_is_there_and_fits_the_slurm_preset(name):
    found = [job.config for job in jobs(f"experiment={name}")]
    assert len(found) == SIZES[name]
    first = [config for config in found if config.env == found[0].env and config.seed == 0]
    launcher = COMPOSER.compose(["hydra/launcher=slurm"]).hydra.launcher
    assert len(check(first, Resources.slurm(launcher))) == len(first)


def test_a_fork_presets_unforked_run_is_the_plain_one():
    found = [job.config for job in jobs("experiment=fork_monte_carlo_fresh", "seed=0", "env.game=pong")]
    assert Counter(config.schedule.fork_iteration for config in found) == {None: 1, 25: 1, 50: 1, 100: 1}
    assert jobs("env=atari", "env.game=pong")[0].config.digest() in {config.digest() for config in found}


@pytest.mark.parametrize(
    ("typed", "count"),
    [
        ("experiment=own_data seed=0", 4 * 4),
        ("experiment=own_data env.game=Pong", 4 * 5),
        ("experiment=own_data env=atari", 4 * 4 * 5),
        ("experiment=own_data env=cartpole", 4 * 5),
        ("experiment=own_data env=minatar env.game=asterix,freeway seed=1", 2 * 4),
        ("experiment=tandem_classic env=acrobot", 10),
        ("experiment=bootstrap_targets passive=sarsa", 4 * 5),
        ("experiment=fork_exploration schedule=tandem", 4 * 5),
        ("experiment=own_data,passive_updates", 4 * (4 + 3 - 1) * 5),
    ],
)
def test_any_part_can_be_overridden(typed, count):
    assert len(jobs(*typed.split())) == count


@pytest.mark.parametrize(
    ("names", "overrides"),
    [
        (
            [name for name in SIZES if name not in ELSEWHERE],
            "env.game=pong schedule.fork_iteration=1 network.width=8 trainer.train_steps=12 replay.warmup=8 "
            "replay.batch_size=4 trainer.eval_steps=3 env.max_episode_steps=5",
        ),
        (ELSEWHERE, "trainer.train_steps=20"),
    ],
    ids=["atari", "others"],
)
def test_every_preset_runs_at_tiny_scale(names, overrides):
    typed = [f"experiment={','.join(names)}", *SHORT, "seed=0", "trainer.iterations=2", *overrides.split()]
    count = len(jobs(*typed))
    assert command("-m", *typed, "output_dir=all").stdout.startswith(f"{count} jobs in all")
    folders = find_runs(Path("all"))
    assert len(folders) == count
    assert all(results(folder.path)[-1]["loss"] for folder in folders)


def test_a_preset_sweeps_without_dash_m():
    command("experiment=qr_dqn", "env=cartpole", "seed=0", *TINY, "output_dir=both")
    assert [folder.config().passive.name for folder in find_runs(Path("both"))] == ["dqn", "qr_dqn"]
