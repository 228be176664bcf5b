"""From what is typed to the jobs that are meant."""

from pathlib import Path

import pytest
from helpers import COMPOSER, jobs

from tandemrl.algorithms import DQN, QRDQN
from tandemrl.config import build
from tandemrl.config.composer import Composer
from tandemrl.config.study import Study
from tandemrl.errors import ConfigError
from tandemrl.networks import MLP
from tandemrl.optim import Adam, RMSProp


def config(text):
    (job,) = jobs(*text.split())
    return job.config


KEYS = (
    "trainer.iterations trainer.train_steps trainer.eval_steps epsilon.eval replay.capacity replay.warmup "
    "replay.batch_size agent.target_period epsilon.start epsilon.decay_steps agent.loss optimizer.name "
    "network.name env.max_episode_steps env.sticky_actions"
)
CLASSIC = 1000, 0.001, 50_000, 500, 128, 100, 0.01, 0, "mse", "adam", "mlp"
PROTOCOL = {
    "cartpole": (500, 1000, *CLASSIC, 200, 0),
    "acrobot": (500, 1000, *CLASSIC, 500, 0),
    "mountaincar": (500, 1000, *CLASSIC, 600, 0),
    "lunarlander": (125, 4000, *CLASSIC, 1000, 0),
    "minatar": (10, 1e6, 125e3, 0.001, 1e5, 1000, 32, 1000, 1, 250e3, "mse", "adam", "minatar", 27e3, 0.1),
    "atari": (200, 250e3, 125e3, 0.01, 1e6, 5e4, 32, 3e4, 1, 1e6, "huber", "rmsprop", "nature", 27e3, 0),
}


@pytest.mark.parametrize("env", PROTOCOL)
def test_each_suite_has_the_papers_settings_with_either_optimizer(env):
    settings = config(f"env={env}").settings()
    assert tuple(settings[key] for key in KEYS.split()) == PROTOCOL[env]
    shared = "agent.discount", "agent.double", "agent.update_period", "epsilon.end", "env.reward_clip"
    assert [settings[key] for key in shared] == [0.99, True, 4, 0.01, 1]
    adam, rmsprop = (config(f"optimizer={name} env={env}").optimizer for name in ("adam", "rmsprop"))
    assert (adam.lr, adam.eps) == ({"atari": 5e-5, "minatar": 2.5e-4}.get(env, 1e-3), 3.125e-4)
    assert (rmsprop.lr, rmsprop.eps, rmsprop.decay) == (2.5e-4, 0.01 / 32**2, 0.95)


@pytest.mark.parametrize(
    ("typed", "clean"),
    [
        ("replay.capacity=1e6", "replay.capacity=1000000"),
        ("replay.capacity=1_000_000", "replay.capacity=1000000"),
        ("replay.capacity='1000000'", "replay.capacity=1000000"),
        ("+seed=3.0", "seed=3"),
        ("env=Atari env.game=Pong", "env=atari env.game=pong"),
        ("env=atari env.game=SpaceInvaders", "env=atari env.game=space_invaders"),
        ("env=MinAtar env.game=space-invaders", "env=minatar env.game=space_invaders"),
        ("optimizer=RMSProp passive=QR-DQN", "optimizer=rmsprop passive=qr_dqn"),
        ("agent.double=False optimizer.lr=1E-4", "agent.double=false optimizer.lr=0.0001"),
        ("replay.warmup=7 network=minatar_2d env=atari", "env=atari network=minatar_2d replay.warmup=7"),
        ("optimizer@passive.optimizer=rmsprop", "passive.optimizer=rmsprop"),
        ("env.sticky_actions=0 passive.own_data=0", "seed=0"),
    ],
)
def test_values_as_people_type_them(typed, clean):
    assert config(typed).digest() == config(clean).digest()


def test_a_line_from_a_crlf_script_is_read_cleanly():
    (job,) = jobs("output_dir=résultats, 2 [a]\r", "env=acrobot\r")
    assert (job.config.output_dir, job.config.env.name) == ("résultats, 2 [a]", "acrobot")


def test_each_learner_can_have_its_own_network_optimizer_and_rule():
    chosen = config(
        "network.width=8 optimizer.lr=0.5 passive.optimizer=rmsprop passive.optimizer.decay=0.5 "
        "passive.network.depth=3 passive.agent.loss=huber active=qr_dqn "
        "active.quantiles=3 active.agent.discount=0.5"
    )
    pair = build.pair(chosen, {"passive": chosen}, chosen.schedule.plain())
    active, passive = pair.active.spec, pair.passive["passive"].learner.spec
    assert (active.network, passive.network) == (MLP(width=8), MLP(width=8, depth=3))
    assert (active.optimizer, passive.optimizer) == (Adam(lr=0.5), RMSProp(lr=0.5, decay=0.5))
    assert (active.algorithm, passive.algorithm) == (QRDQN(quantiles=3), DQN(loss="huber"))
    assert (active.discount, passive.discount) == (0.5, 0.99)


@pytest.mark.parametrize(
    ("typed", "network", "optimizer"),
    [
        ("experiment=demo passive.network=mlp", MLP(width=32, depth=4), Adam()),
        ("optimizer.lr=0.5 passive.optimizer=adam passive.optimizer.lr=0.25", MLP(), Adam(lr=0.25)),
        ("optimizer.beta1=0.5 passive.optimizer=rmsprop", MLP(), RMSProp()),
    ],
)
def test_a_learners_own_option_keeps_the_shared_values_that_apply(typed, network, optimizer):
    chosen = config(typed)
    spec = build.pair(chosen, {"passive": chosen}, chosen.schedule.plain()).passive["passive"].learner.spec
    assert (spec.network, spec.optimizer) == (network, optimizer)


@pytest.mark.parametrize(
    ("body", "typed"),
    [
        ("passive: {targets: active_values}", "passive=sarsa"),
        ("passive: {agent: {loss: huber}}", "passive=monte_carlo"),
        ("optimizer: {beta1: 0.5}", "optimizer=rmsprop"),
        ("env: {game: pong}", "env=cartpole"),
    ],
)
def test_a_presets_key_that_the_chosen_option_lacks_is_refused(body, typed):
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/experiment/odd.yaml").write_text(f"# @package _global_\n{body}\n")
    with pytest.raises(ConfigError, match=f"{typed}. Remove it"):
        (job,) = Study(Composer(config_dir="mine"), ["experiment=odd", typed], multirun=False).jobs()
        build.learner(job.config, "passive")


def test_a_key_of_one_swept_option_is_set_for_that_option_alone():
    found = jobs("passive=dqn,qr_dqn", "passive.quantiles=3,5")
    assert [(job.config.passive.name, job.config.passive.ours("quantiles")) for job in found] == [
        ("dqn", None),
        ("qr_dqn", 3),
        ("qr_dqn", 5),
    ]


def test_the_same_job_typed_twice_runs_once():
    assert len(jobs("env=atari", "env.game=Pong,pong", "replay.capacity=1e6,1000000")) == 1


def test_users_presets_are_found_and_checked():
    Path("mine/experiment").mkdir(parents=True)
    preset = (
        "\ufeff# @package _global_\r\nhydra:\r\n  mode: MULTIRUN\r\n  sweeper:\r\n"
        "    params:\r\n      {}: 1,2\r\n"
    )
    Path("mine/experiment/good.yaml").write_bytes(preset.format("seed").encode())
    Path("mine/experiment/axis.yaml").write_bytes(preset.format("trainer.sede").encode())
    Path("mine/experiment/body.yaml").write_text("# @package _global_\ntrainer:\n  sede: 1\n")
    study = Study(composer := Composer(config_dir="mine"), ["experiment=good"], multirun=False)
    assert [job.config.seed for job in study.jobs()] == [1, 2]
    for name in ("axis", "body"):
        with pytest.raises(ConfigError, match=r"trainer\.sede=1.* is not a setting"):
            Study(composer, [f"experiment={name}"], multirun=False).jobs()


@pytest.mark.parametrize("text", ["seed=range(1000000000000)", "seed=range(1000) optimizer.lr=range(1,1000)"])
def test_an_absurd_sweep_is_refused_before_any_job_is_made(text):
    with pytest.raises(ConfigError, match="the limit is 20,000"):
        Study(COMPOSER, text.split(), multirun=True)
