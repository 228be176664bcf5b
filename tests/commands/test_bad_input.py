"""Each mistake is refused before anything is written, with its key, its value and a remedy."""

import subprocess
import sys
from pathlib import Path

import pytest
import torch
from helpers import COMMAND, ENVIRONMENT, SHORT, TINY, call, command, results

from tandemrl.errors import TandemError, warn_once

CASES = {
    "trainer.itreations=3": "Did you mean trainer.iterations?",
    "+trainer.typo=1": "is not a setting",
    "+typo=1": "is not a setting",
    "lr=0.1": "Did you mean optimizer.lr?",
    "optimiser=adam": "Did you mean optimizer?",
    "suite.adam_lr=1": "is not a setting",
    "env=cartpol": "Did you mean cartpole?",
    "network.name=nature": "Use network=nature",
    "name=first": "is not a setting",
    "env=minatar passive=bcq passive.separate_imitation=true": "only network=mlp",
    "env=atari env.game=pnog": "Did you mean pong?",
    "env=atari env.game=combat": "is unknown",
    "env=minatar env.game=pong": "breakout",
    "env.game=pong": "env=atari",
    "env.kwargs.a=1": "env=gym",
    "env=gym": "env.id=CartPole-v1",
    "env=gym env.id=CartPol-v1": "CartPole",
    "network=nature": "Use network=mlp",
    "env=minatar network=nature": "Use network=minatar_2d",
    "env=atari network=mlp": "Use network=nature",
    "env=minatar network.width=32": "Add network.depth=1",
    "network.depth=64 network.width=16384": "smaller network",
    "seed=-1": "greater than or equal to 0",
    "seed=true": "should be a number",
    "seed=0,1": "Add -m",
    "optimizer.lr=0,1": "Add -m",
    "optimizer.lr=-0.1": "greater than 0",
    "optimizer.lr=nan": "finite",
    "optimizer.decay=0.9": "optimizer=rmsprop",
    "trainer.iterations=2.5": "integer",
    "trainer.iterations=0": "greater than or equal to 1",
    "replay.capacity=50k": "integer",
    "replay.capacity=1e13": "GB",
    "replay.warmup=60000": "at most 50000",
    "replay.batch_size=60000": "at most 50000",
    "agent.discount=1.5": "less than or equal to 1",
    "agent.loss=l1": "'huber', 'mse' or 'half_mse'",
    "trainer.precision=16": "bf16-mixed",
    "trainer.device=gpu": "auto, cpu, cuda or cuda:N",
    "trainer.device=cuda:99": "GPU",
    "passive.own_data=20": "less than or equal to 1",
    "passive.tied_layers=4": "at most 3",
    "passive.network.width=8 passive.tied_layers=1": "in common",
    "passive.network.width=8 passive.twin=true": "same ones",
    "passive.replay_capacity=5": "replay.batch_size",
    "passive.reinit=true": "without a fork",
    "passive=sarsa passive.targets=active_both": "passive=dqn",
    "passive=qr_dqn passive.agent.loss=mse": "does not use it",
    "active=qr_dqn passive=qr_dqn agent.double=false": "neither",
    "passive.agent.update_period=1": "passive.updates",
    "schedule.fork_iteration=3": "schedule=fork_fixed_policy",
    "schedule=fork_fixed_replay schedule.epsilon=0.1": "schedule=fork_fixed_policy",
    "schedule=groundhog schedule.fork_iteration=500": "Fork earlier",
    "schedule=fork_fixed_replay schedule.fork_iteration=0": "Fork later",
    "schedule=groundhog schedule.fork_from=nowhere": "holds no run",
    "hydra/launcher=slurm": "Add -m",
    "-m trainer.iterations=1,2": "the same job",
    "-m seed=0,1 passive.tied_layers=4": "at most 3",
    "seed=range(0,3,0)": "cannot be read",
    "env=pong": "env=atari env.game=pong",
    "passive.lr=0.1": "Did you mean passive.optimizer.lr?",
    "optimizer.lr=null": "Give a number",
    "epsilon.decay_steps=100": "epsilon.start=1",
    "passive.targets=active_both passive.agent.target_period=7": "never reads",
    "env=gym env.id=FrozenLake-v1 env.kwargs.map_name=5x5": "cannot be made",
    "network=r2d2": "experiment=r2d2",
    "collector.actors=4": "experiment=r2d2",
    "replay.burn_in=4": "replay.sequence_length",
    "replay.importance_exponent=1": "replay.priority_exponent",
    "epsilon.spread=7": "one actor",
    "agent.reset_layers=1": "agent.reset_period",
    "agent.reset_period=100 agent.reset_layers=9": "at most 3",
    "replay.priority_exponent=1 passive.own_data=0.5": "only the active learner",
    "passive.agent.rescale=true": "Use agent.rescale",
    "passive.alpha=1": "passive=cql",
    "passive=bcq passive.threshold=1": "less than 1",
    "passive=weight_decay passive.optimizer.weight_decay=0.5": "is set by",
    "network.depth=0 network.layer_norm=true": "no hidden layer",
    "replay.record=true checkpoint.keep_replay=false": "would delete",
    "callbacks=action_gaps": "Did you mean action_gap?",
    "passive=layer_norm passive.network.layer_norm=false": "is set by",
    "passive=resets passive.agent.reset_period=5": "does not use it",
    "passive.agent.discount=null": "would leave agent.discount=0.99",
    "passive=cql passive._target_=mine.Loss": "Remove one",
    "network.widht=3": "Did you mean network.width?",
    "network.width=2.5": "integer",
    "env=atari env.all_actions=some": "boolean",
    "callbacks=dormant_units callbacks.dormant_units.treshold=1": "dormant_units.threshold?",
    "env.wrappers=[gymnasium.wrappers.TimeAwareObservation]": "env=gym",
    "env=gym env.id=CartPole-v1 env.wrappers=[Wrapper]": "module.Class",
    "env=gym env.id=CartPole-v1 env.wrappers=[{size:4}]": "names no class",
    "env=gym env.id=CartPole-v1 env.observation_scale=big": "Or it should be a valid number",
    "env=gym env.id=CartPole-v1 env.module_hash=abc": "is not a setting",
    "trainer.compile=true": "no longer used",
    "agent.tau=0": "greater than 0",
    "agent.tau=0.01 agent.target_period=7": "takes the place of copies",
    "passive.agent.tau=0.01 passive.agent.target_period=7": "takes the place of copies",
    "agent.tau=0.01 passive.agent.tau=null": "would leave agent.tau=0.01",
    "passive=monte_carlo passive.agent.tau=0.1": "does not use it",
    "optimizer.schedule=linear": "optimizer.schedule_steps",
    "optimizer.schedule=step": "'constant', 'linear' or 'cosine'",
    "optimizer.schedule_steps=100": "optimizer.schedule=linear",
    "optimizer._target_=torch.optim.SGD passive.optimizer.schedule_end=0.1": "is constant",
    "~seed": "every run needs",
    "~passive": "every run needs",
    "~replay.capacity": "every run needs",
    "~sede": "Did you mean seed?",
    "~env.reward_clip=1": "Write ~env.reward_clip",
    "-m hydra/sweeper=optuna": "as in -m seed=0,1",
    "-m hydra.sweeper.n_trials=2": "does not read",
    "-m hydra.sweeper.max_batch_size=2": "hydra.launcher.n_jobs",
    "-m +hydra.launcher.timeout_min=5": "only hydra.launcher.n_jobs",
    "-m hydra.launcher.n_jobs=0": "1 or more",
    "-m hydra.mode=RUN": "Remove one",
    "-m --run": "Remove --run",
    "hydra.launcher.n_jobs=2": "Add -m",
    "hydra.job.chdir=true": "output_dir",
    "hydra.sweep.subdir=x": "output_dir",
    "hydra.output_subdir=.hydra": "config.yaml",
    "hydra.verbose=true": "Remove it",
    "hydra/job_logging=default": "Remove it",
    "hydra.searchpath=[x]": "--config-dir",
    "hydra.runtime.cwd=x": "does not read",
    "--resolve": "--cfg job",
    "--cfg job --info": "Give one",
    "--config-dir a --config-dir b": "Give only one",
    "--config-name nothing": "no nothing.yaml",
    "seed=(1": "cannot be read",
    "seed": "KEY=VALUE",
    "output_dir=/dev/null/run": "Choose another",
}


@pytest.mark.parametrize("typed", CASES)
def test_refused(typed):
    with pytest.raises(TandemError) as refusal:
        call(*typed.split())
    message = str(refusal.value)
    assert typed.split()[-1].lstrip("+").replace("1e13", str(10**13)) in message
    assert CASES[typed] in message
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    ("typed", "caution"),
    [
        ("agent.update_period=1000", "Nothing will be learnt"),
        ("schedule=groundhog schedule.fork_iteration=0", "untrained"),
        ("replay.capacity=300 passive.replay_capacity=400", "makes no difference"),
        ("trainer.precision=bf16-mixed", "changes nothing"),
    ],
)
def test_a_setting_that_has_no_effect_yet_is_pointed_out(typed, caution, caplog):
    warn_once.cache_clear()
    call(*TINY, *typed.split())
    assert caution in caplog.text


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_the_command_gives_one_line_and_no_traceback():
    done = command("trainer.device=cuda", status=1)
    assert done.stderr.startswith("Error: trainer.device=cuda, but")
    assert done.stderr.count("\n") == 1


@pytest.mark.parametrize(
    "typed",
    [
        "--help",
        "network.width=8 passive.agent.loss=mse trainer.itreations=3",
        "seed=-1",
        "--cfg=job env=atari",
    ],
)
def test_help_and_typos_are_answered_without_torch(typed):
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "tandemrl", *typed.split()], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "hydra" in imported
    assert "torch" not in imported
    assert "Traceback" not in done.stderr


def test_the_memory_check_sees_the_limit_of_the_process():
    limited = ["sh", "-c", 'ulimit -v 4000000 && exec "$@"', "sh", *COMMAND, *SHORT, "network.width=16384"]
    done = subprocess.run(limited, env=ENVIRONMENT, capture_output=True, text=True, check=False)
    assert done.returncode != 0 and done.stderr.count("\n") == 1 and "network.width" in done.stderr


def test_continuous_actions_are_refused():
    with pytest.raises(TandemError, match=r"Pendulum-v1 has the actions Box.*discrete"):
        call("env=gym", "env.id=Pendulum-v1")
    assert not list(Path().iterdir())


def test_an_active_learners_divergence_names_the_step_and_is_not_logged():
    with pytest.raises(TandemError, match=r"The active learner diverged: its loss .* at step 24 "):
        call(*TINY, "active.optimizer.lr=1e30", "output_dir=run")
    assert [row["iteration"] for row in results("run")] == ["0", "0"]


def test_files_that_are_not_ours_are_not_overwritten():
    Path("theirs").mkdir()
    Path("theirs/results.csv").write_text("precious")
    with pytest.raises(TandemError, match="will not be overwritten"):
        call(*TINY, "output_dir=theirs")
    assert [(path.name, path.read_text()) for path in Path("theirs").iterdir()] == [
        ("results.csv", "precious")
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("# @package _global_\nseed: 4\n".encode("utf-16"), "odd.yaml is not UTF-8"),
        (b"defaults:\n  - override /env: acrobot\n", "odd.yaml lacks its first line"),
        (b"", "odd.yaml lacks its first line"),
        (b"# @package _global_\nseed: [1\n", "odd.yaml is not valid YAML .*line 2"),
        (b"# @package _global_\nseed: 1\nseed: 2\n", "odd.yaml is not valid YAML .*duplicate key seed"),
        (b"# @package _global_\n- seed\n", "odd.yaml holds no settings"),
        (b"# @package _global_\npassive: cql\n", "override /passive"),
        (b"# @package _global_\nnetwork: {name: nature}\n", "override /network: nature"),
        (b"# @package _global_\nhydra: {sweeper: {params: {seed: '1,2'}}}\n", "seed=1,2.*Add -m"),
        (b"# @package _global_\nhydra: {callbacks: {a: {_target_: b.C}}}\n", "Use callbacks="),
        (b"# @package _global_\ndefaults:\n  - override /hydra/launcher: slurm\n", "slurm.*Add -m"),
        (b"# @package _global_\nseed: ${hydra:job.num}\n", "cannot depend on hydra.job.num"),
    ],
)
def test_a_faulty_preset_is_refused_with_the_cause(content, message):
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/odd.yaml").write_bytes(content)
    with pytest.raises(TandemError, match=message):
        call("--config-dir=mine", "experiment=odd", "trainer.iterations=1")


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("", "--config-path=mine", "mine/config.yaml is empty"),
        ("# Nothing.\n", "--config-dir=mine --config-name=config", "mine/config.yaml is empty"),
        ("seed: 1\n", "--config-path=mine", "mine/config.yaml has no env"),
        ("seed: 1\n", "--config-dir=mine --config-name=config", "mine/config.yaml is hidden"),
    ],
)
def test_a_faulty_primary_file_is_named(content, flags, message):
    Path("mine").mkdir()
    Path("mine/config.yaml").write_text(content)
    with pytest.raises(TandemError, match=message):
        call(*flags.split())
