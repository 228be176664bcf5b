"""From what is typed to the jobs that are meant."""

from collections import Counter
from pathlib import Path

import pytest
from helpers import COMPOSER, jobs

from tandemrl.algorithms import CQL, DQN, QRDQN, Sarsa
from tandemrl.config import build, classes
from tandemrl.config.composer import Composer
from tandemrl.config.options import GROUPS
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


# Computed with the first release, whose sweeps must go on finding their jobs.
DIGESTS = {
    "seed=0": "524cb7c38a80",
    "experiment=demo passive=munchausen": "6f7822973389",
    "env=lunarlander passive=resets passive.period=1e4": "4fcc82bf0477",
    "env=minatar env.game=Asterix active=qr_dqn passive=rem": "c6c9bdab5e15",
    "env=atari passive.optimizer=adam passive.network.width=64": "6eeb7ffd76f9",
    "experiment=r2d2 collector=dask": "c67ded350841",
    "network=auto schedule=groundhog passive=weight_decay": "4b49860566fa",
    "optimizer._target_=torch.optim.SGD optimizer.momentum=0.9": "1c2d5787930e",
}


@pytest.mark.parametrize("typed", DIGESTS)
def test_a_job_on_the_papers_suites_keeps_its_identity(typed):
    assert config(typed).digest().startswith(DIGESTS[typed])
    assert "tandemrl." not in str(config(typed).plain())


@pytest.mark.parametrize("group", GROUPS)
def test_each_options_file_names_a_class_and_reads_the_same_with_and_without_it(group):
    """The report labels runs by the files' values alone, so those must have their fields' types."""
    for name in set(COMPOSER.options(group)) - {"custom"}:
        typed = [f"{group}={name}", *(["env.id=CartPole-v1"] if name == "gym" else [])]
        study = Study(COMPOSER, typed, multirun=False)
        assert repr(study.first_job().config.settings()) == repr(study.jobs()[0].config.settings())
        assert classes.option_name(group, classes.find(group, {"name": name})) == name


def test_a_field_that_no_file_lists_applies_to_the_options_whose_class_has_it():
    found = jobs("passive=cql,sarsa", "passive.targets=own,active_both")
    assert [build.learner(job.config, "passive").algorithm for job in found] == [
        CQL(targets="own"),
        CQL(targets="active_both"),
        Sarsa(),
    ]


def test_a_key_of_agent_is_swept_only_for_the_algorithms_that_read_it():
    found = jobs("passive=dqn,qr_dqn,monte_carlo", "passive.agent.loss=mse,huber", "passive.agent.n_step=1,3")
    assert Counter(job.config.passive.name for job in found) == {"dqn": 4, "qr_dqn": 2, "monte_carlo": 1}


@pytest.mark.parametrize("env", ["env=gym env.id=CartPole-v1", "env._target_=toy_envs.Chain"])
@pytest.mark.parametrize(
    "preset", ["null", "demo", "remedies passive=dqn seed=0", "qr_dqn passive=dqn seed=0"]
)
def test_a_gymnasium_task_has_raw_rewards_and_explores_whatever_the_preset(env, preset):
    chosen = config(f"{env} experiment={preset}")
    assert chosen.env.reward_clip is None
    assert (chosen.epsilon.start, chosen.epsilon.decay_steps) == (1, 10_000)


def test_r2d2_keeps_its_own_exploration_on_a_gymnasium_task():
    chosen = config("experiment=r2d2 env=gym env.id=CartPole-v1")
    assert (chosen.env.reward_clip, chosen.epsilon.start, chosen.epsilon.end) == (None, 0.4, 0.4)


def test_wrappers_apply_in_order_with_their_arguments():
    stack = "{_target_:gymnasium.wrappers.FrameStackObservation,stack_size:3}"
    clock = "gymnasium.wrappers.TimeAwareObservation"
    shapes = [
        build.space(
            config(f"env=gym env.id=CartPole-v1 env.observation_layout=flat env.wrappers=[{each}]").env
        ).shape
        for each in (f"{clock},{stack}", f"{stack},{clock}")
    ]
    assert shapes == [(3 * (4 + 1),), (3 * 4 + 1,)]


@pytest.mark.parametrize(
    ("typed", "note", "tags"),
    [
        (["+note=hello", "tags=[a,b]"], "hello", ["a", "b"]),
        (["note=1e3", "tags=1.10, two words"], "1e3", ["1.10", "two words"]),
        (["note=é: a=b, (c) ${seed} 100%", "tags=['a,b',\"c\"]"], "é: a=b, (c) ${seed} 100%", ["a,b", "c"]),
        (["note='true'", "++tags=solo"], "true", ["solo"]),
        (["note=null", "~tags"], None, []),
    ],
)
def test_a_note_and_tags_stay_text_and_make_no_new_job(typed, note, tags):
    (job,) = jobs(*typed)
    assert (job.config.note, job.config.tags) == (note, tags)
    assert job.config.digest() == config("").digest()


@pytest.mark.parametrize(
    ("typed", "same"),
    [
        ("~env.reward_clip", "env.reward_clip=null"),
        ("experiment=demo ~network.width", "experiment=demo network.width=512"),
        ("callbacks=[visited,action_gap] ~callbacks.action_gap", "callbacks=visited"),
        ("callbacks=visited ~callbacks ~experiment", ""),
        ("passive.optimizer.lr=1 ~passive.optimizer.lr", ""),
        ("experiment=own_data env=cartpole seed=0 passive.own_data=0 ~passive.agent", ""),
        ("+callbacks.visited._target_=tandemrl.callbacks.Visited", "callbacks=visited"),
        ("hydra.job.chdir=false hydra.output_subdir=null hydra/sweeper=basic hydra/launcher=joblib", ""),
    ],
)
def test_hydras_habits(typed, same):
    assert config(typed).digest() == config(same).digest()


def test_interpolations_see_each_jobs_own_values():
    found = jobs(
        "seed=1,2", "network.width=4,8", "network.depth=${seed}", "passive.network.width=${network.width}"
    )
    sizes = [(job.config.network.depth, job.config.passive.network.width) for job in found]
    assert sizes == [(1, 4), (1, 8), (2, 4), (2, 8)]
    assert [job.config.epsilon.start for job in jobs("epsilon.end=0.1,0.2")] == [0.1, 0.2]
    assert len({job.config.output_dir for job in jobs("passive=dqn,cql", "output_dir=${now:%f}")}) == 1


def test_hydras_own_values_can_be_interpolated():
    folder = "${hydra:job.name}/${hydra.runtime.choices.env}/${hydra:job.override_dirname}"
    chosen = config(f"hydra.run.dir={folder} seed=3 env=acrobot")
    assert chosen.output_dir == "tandemrl/acrobot/env=acrobot,seed=3"


def test_a_preset_may_start_with_a_comment_name_the_folder_and_replace_ours():
    Path("mine/experiment").mkdir(parents=True)
    Path("mine/config.yaml").write_text("of: another program\n")
    Path("mine/experiment/demo.yaml").write_text(
        "# Mine.\n\n# @package _global_\ndefaults:\n- override /env: acrobot\nhydra: {run: {dir: here}}\n"
    )
    (job,) = jobs("--config-dir=mine", "experiment=demo")
    assert (job.config.env.name, job.config.output_dir, job.config.network.width) == ("acrobot", "here", 512)


def test_polyak_targets_and_schedules_reach_each_learner_with_any_optimizer():
    chosen = config(
        "passive.agent.tau=0.25 optimizer.schedule=cosine optimizer.schedule_steps=1e3 "
        "passive.optimizer._target_=torch.optim.SGD passive.optimizer.schedule_end=0.5"
    )
    specs = [build.learner(chosen, role) for role in ("active", "passive")]
    assert [spec.tau for spec in specs] == [None, 0.25]
    schedules = [(s.optimizer.schedule, s.optimizer.schedule_steps, s.optimizer.schedule_end) for s in specs]
    assert schedules == [("cosine", 1000, 0), ("cosine", 1000, 0.5)]


def test_one_learners_constant_rate_is_another_job_only_where_the_shared_rate_falls():
    falling = "optimizer.schedule=linear optimizer.schedule_steps=100"
    assert config("optimizer.schedule=constant agent.tau=null").digest() == config("").digest()
    assert config(f"{falling} passive.optimizer.schedule=constant").digest() != config(falling).digest()


@pytest.mark.parametrize(("env", "separate"), [("cartpole", True), ("minatar", False)])
def test_bcq_imitates_with_a_network_of_its_own_on_vector_tasks(env, separate):
    assert build.learner(config(f"passive=bcq env={env}"), "passive").algorithm.separate_imitation is separate


def test_a_setting_that_two_algorithms_inherit_from_one_class_is_set_for_both():
    found = jobs("passive=dqn,c51,hl_gauss", "passive.v_max=200")
    assert [job.config.passive.ours("v_max") for job in found] == [None, 200, 200]
