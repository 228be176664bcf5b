"""The user's code, in a folder of their own."""

import shutil
import sys
from pathlib import Path

import gymnasium
import pytest
import torch
from helpers import (
    ENVIRONMENT,
    EXAMPLES,
    R2D2,
    SHORT,
    SMALL,
    TINY,
    assert_null_control,
    call,
    command,
    fit,
    in_parts,
    jobs,
    placed,
    results,
    results_by_job,
    run_together,
    small_pair,
    trained,
)

from tandemrl import ConfigError, LearnerSpec, trainer
from tandemrl.algorithms import DQN
from tandemrl.callbacks import DormantUnits
from tandemrl.config import build, classes, code
from tandemrl.errors import warn_once
from tandemrl.execution.plan import CPU
from tandemrl.execution.trial import trial
from tandemrl.networks import TorchNetwork
from tandemrl.networks.passes import Passes
from tandemrl.optim import TorchOptimizer
from tandemrl.sweep.resources import Resources, check
from tandemrl.tandem.learner import Route

WITH_EXAMPLES = f"--config-dir={EXAMPLES}"
LOSS = """
from tandemrl.algorithms import DQN
from helper_{0} import SCALE

class Scaled(DQN):
    power: float = 1

    def losses(self, batch, own, active, *, gamma):
        return SCALE * super().losses(batch, own, active, gamma=gamma)[0] ** self.power, None
"""


@pytest.fixture(autouse=True)
def _own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    code._imported.cache_clear()
    warn_once.cache_clear()


def write_loss(name, scale=2):
    Path(f"{name}.py").write_text(LOSS.format(name))
    Path(f"helper_{name}.py").write_text(f"SCALE = {scale}\n")
    return f"passive._target_={name}.Scaled"


def test_each_example_is_short():
    assert (
        max(len(path.read_text().splitlines()) for path in EXAMPLES.rglob("*.*") if path.suffix != ".pyc")
        < 30
    )


@pytest.mark.parametrize(
    "typed",
    [
        "passive=chain optimizer=signum",
        "passive=redo passive.period=9 passive.threshold=0.5",
        "network=residual schedule=groundhog schedule.fork_iteration=1 optimizer._target_=torch.optim.AdamW",
    ],
)
def test_examples_take_effect_share_work_and_resume_exactly(typed, monkeypatch, caplog):
    arguments = WITH_EXAMPLES, *TINY, *typed.split()
    assert run_together(placed("whole", *arguments, "seed=0,1", "passive.updates=1,2")) == []
    monkeypatch.setattr(trainer, "PROGRESS_SECONDS", 0)
    (parts,) = placed("parts", *arguments, "seed=1")
    in_parts(parts)
    assert results_by_job("parts").items() < results_by_job("whole").items()
    plain = trained(
        *arguments[: 1 + len(TINY)],
        *[each for each in typed.split() if each.startswith(("optimizer=", "schedule"))],
        "seed=1",
    )
    assert float(results(parts.folder.path)[-1]["loss"]) != plain.results[-1]["loss"]


def test_redo_wakes_dormant_units_and_leaves_the_values_as_they_were():
    pair = trained(WITH_EXAMPLES, *TINY, "passive=redo", "passive.period=1", "passive.threshold=0")
    learner, batch = pair.learners["passive"], pair.make_update().batch(pair.draw().shared)
    learner.online.layers[1].bias.data[:8] = -99
    before = learner.online(batch.observation)
    learner.spec.algorithm.after_update(learner, batch)
    assert learner.online.hidden(batch.observation)[1][..., :8].any()
    torch.testing.assert_close(learner.online(batch.observation), before)


def test_own_code_works_with_sequences_and_says_once_that_it_is_not_stacked(caplog):
    assert trained(WITH_EXAMPLES, *R2D2, "passive=chain").results[-1]["loss"] > 0
    both = WITH_EXAMPLES, *TINY, "optimizer=signum", "trainer.iterations=1"
    check([job.config for job in jobs(*both, "seed=0,1", "passive=chain,redo")], Resources.local())
    assert caplog.text.count("not stacked") == 1


def test_random_numbers_buffers_and_frozen_weights_of_a_module_keep_the_invariants():
    def module(shape, outputs):
        layers = torch.nn.Linear(*shape, 8), torch.nn.BatchNorm1d(8), torch.nn.ReLU(), torch.nn.Dropout()
        layers[0].bias.requires_grad_(False)
        return torch.nn.Sequential(*layers, torch.nn.Linear(8, outputs))

    optimizer = TorchOptimizer(kind=torch.optim.AdamW, arguments={"weight_decay": 1})
    spec = LearnerSpec(network=TorchNetwork(module=module), optimizer=optimizer, target_period=25)
    pair = small_pair({"twin": True}, active=spec)
    frozen = pair.active.online.layers[0].module[0].bias.clone()
    assert_null_control(fit(pair, callbacks=[DormantUnits()]))
    assert torch.equal(
        pair.active.tensors["online"],
        fit(small_pair(active=spec, learners={}), eval_steps=0).active.tensors["online"],
    )
    online, target = (each.layers[0].module for each in (pair.active.online, pair.active.target))
    assert torch.equal(online[0].bias, frozen)
    assert online[1].running_mean.any() and torch.equal(online[1].running_mean, target[1].running_mean)


@pytest.mark.parametrize(
    "name", [name for name in torch.optim.__all__ if name[0].isupper() and name != "Optimizer"]
)
def test_every_torch_optimizer_trains_or_is_refused_before_training(name):
    spec = SMALL.model_copy(update={"optimizer": TorchOptimizer(kind=getattr(torch.optim, name))})
    if name in ("LBFGS", "SparseAdam"):
        with pytest.raises(ConfigError, match="cannot step from dense gradients"):
            small_pair(active=spec)
        return
    before = (pair := small_pair({"twin": True}, active=spec)).active.snapshot()
    assert_null_control(fit(pair, iterations=1, train_steps=30, eval_steps=0))
    assert not any(
        map(torch.equal, *map(pair.active.online.views, (before["online"], pair.active.tensors["online"])))
    )


def test_torchs_adam_equals_ours():
    short = *TINY, "trainer.iterations=1"
    ours, theirs = (
        trained(*short),
        trained(*short, "optimizer._target_=torch.optim.Adam", "optimizer.eps=3.125e-4"),
    )
    torch.testing.assert_close(ours.active.tensors["online"], theirs.active.tensors["online"])


def test_a_loss_that_would_learn_wrongly_in_silence_is_stopped():
    class Averaged(DQN):
        def losses(self, batch, own, active, *, gamma):
            return own.q.mean(), None

    class Direct(DQN):
        def losses(self, batch, own, active, *, gamma):
            return own.network(batch.observation).square().sum(-1), None

    class Declared(Direct):
        needs_autograd = True

    for rule, message in ((Averaged, "one loss for each"), (Direct, "needs_autograd")):
        with pytest.raises(ConfigError, match=message):
            fit(small_pair(active=SMALL.model_copy(update={"algorithm": rule()})))
    rows = fit(small_pair(active=SMALL.model_copy(update={"algorithm": Declared()}))).active.record.rows
    assert rows[-1]["loss"] < rows[1]["loss"] * 0.7


def test_an_edited_loss_is_neither_skipped_nor_resumed_but_a_comment_changes_nothing():
    typed = *TINY, write_loss("edited"), "passive.power=1"
    call(*typed, "output_dir=run")
    (before,) = placed("sweep", *typed)
    assert before.config.digest() == jobs(*typed, "passive.power=1.0")[0].config.digest()
    Path("edited.py").write_bytes(
        ("\ufeff# A note.\n" + LOSS.format("edited")).replace("\n", "\r\n").encode()
    )
    call(*typed, "output_dir=run", "trainer.iterations=4")
    write_loss("edited", scale=30)
    with pytest.raises(ConfigError, match=r"other settings: passive\._code_"):
        call(*typed, "output_dir=run", "trainer.iterations=4")
    assert placed("sweep", *typed)[0].folder.path != before.folder.path
    code._imported.cache_clear()  # As in a worker that starts only now.
    assert "has been edited since" in str(run_together([before])[0])


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("passive._target_=nowhere.Loss", "there is no module nowhere"),
        ("passive._target_=Loss", "module.Class"),
        ("passive._target_=faulty.Scalde", "Did you mean Scaled"),
        ("passive._target_=faulty.Scaled passive.powr=2", "passive.powr=2 is not a setting"),
        ("passive._target_=faulty.Scaled passive.power=much", "passive.power=much is not valid"),
        ("network._target_=faulty.Scaled", "not a subclass of torch's Module"),
        ("optimizer._target_=torch.optim.SGD optimizer.momentun=1", "momentun"),
        (f"{WITH_EXAMPLES} passive=chain passive.wieght=2", "Did you mean passive.weight"),
        (f"{WITH_EXAMPLES} env=cue network=residual network.layer_norm=true", "does not apply"),
        (f"{WITH_EXAMPLES} network=residual passive.frozen_layers=1", "one piece"),
        (f"{WITH_EXAMPLES} network=residual passive=layer_norm", "network of your own"),
        (f"{WITH_EXAMPLES} -m passive=bcq,redo passive.threshold=0.5", "as in passive.bcq.threshold"),
    ],
)
def test_mistakes_are_named_before_training(typed, message):
    write_loss("faulty")
    with pytest.raises(ConfigError, match=message):
        call(*TINY, *typed.split(), "output_dir=run")
    assert not Path("run").exists()


def test_a_callback_serves_one_job_and_sees_it_as_if_it_ran_alone():
    Path("mine/callbacks").mkdir(parents=True)
    Path("mine/callbacks/notes.yaml").write_text("notes:\n  _target_: notes.Notes\n")
    Path("mine/notes.py").write_text(
        "from tandemrl import Callback\n"
        "class Notes(Callback):\n"
        "    def on_results(self, trainer, pair, rows):\n"
        "        rule = type(pair.learners[rows[-1]['agent']].spec.algorithm).__name__\n"
        "        (self.run_folder / 'notes').write_text(f'{rule} {len(rows)} {len(pair.results)}')\n"
    )
    assert (
        run_together(both := placed("runs", "--config-dir=mine", *TINY, "callbacks=notes", "passive=dqn,cql"))
        == []
    )
    assert [(job.folder.path / "notes").read_text() for job in both] == ["DQN 2 8", "CQL 2 8"]


def test_a_runs_folder_never_causes_an_import_by_itself():
    call(*TINY, write_loss("trusted"), "output_dir=run")
    shutil.move("trusted.py", "elsewhere.py")
    Path("trusted.py").write_text("open('ran', 'w')")
    code._imported.cache_clear()
    call("report", "run")
    call("evaluate", "run", "--agent", "active", "--episodes", "1")
    with pytest.raises(ConfigError, match=r"code of trusted\.Scaled.*--config-dir"):
        call("evaluate", "run")
    with pytest.raises(ConfigError, match="has been edited"):
        call("evaluate", "run", "--config-dir", ".")
    assert not Path("ran").exists()
    shutil.move("elsewhere.py", "trusted.py")
    call("evaluate", "run", "--config-dir", ".", "--episodes", "1")


SUBCLASSES = """
from tandemrl import algorithms, envs, networks, optim

class Scaled(envs.CartPole):
    def __init__(self, pay: float, max_episode_steps: int = 30, sticky_actions=0.0, terminal_cap=False):
        super().__init__(max_episode_steps=max_episode_steps)
        self.pay = pay

    def _step(self, action):
        observation, reward, *rest = super()._step(action)
        return observation, self.pay * reward, *rest

class Narrow(networks.MLP):
    width: int = 3

class Still(optim.Adam):
    def _descend(self, weights, gradients, state, rate):
        pass

class Normed(algorithms.LayerNorm):
    pass
"""


def test_a_target_may_derive_from_one_of_our_classes():
    Path("derived.py").write_text(SUBCLASSES)
    typed = [*SHORT, "network._target_=derived.Narrow", "network.depth=1", "env._target_=derived.Scaled"]
    typed += ["env.pay=-2", "env.max_episode_steps=5", "passive.optimizer._target_=derived.Still"]
    typed.remove("env.max_episode_steps=30")
    pair, config = trained(*typed), jobs(*typed)[0].config
    untrained = build.pair(config, {"passive": config}, config.schedule.plain())
    untrained.start_passive(0)
    assert {row["eval_return"] for row in pair.results} == {-10}
    assert pair.replay.largest_reward(50) == 2
    assert [layer.weight.shape for layer in pair.active.online.layers] == [(3, 4), (2, 3)]
    for name, learner in pair.learners.items():
        moved = not torch.equal(learner.tensors["online"], untrained.learners[name].tensors["online"])
        assert moved == (name == "active")


def test_a_preset_leaves_out_only_the_algorithms_that_cannot_change_the_network():
    Path("derived.py").write_text(SUBCLASSES)
    typed = WITH_EXAMPLES, "experiment=remedies", "seed=0", "passive._target_=derived.Normed"
    kept, fewer = (
        {job.config.passive.name for job in jobs(*typed, network)}
        for network in ("network._target_=derived.Narrow", "network=residual")
    )
    assert kept - fewer == {"layer_norm", "custom"}


def test_the_remedies_take_in_a_typed_class_and_leave_a_network_of_ones_own_as_it_is():
    typed = WITH_EXAMPLES, "experiment=remedies", "seed=0", "network=residual", "optimizer=signum"
    found = {
        job.config.passive.name: job.config
        for job in jobs(*typed, write_loss("joins"), "passive.bcq.threshold=0.5")
    }
    assert found.keys() >= {"dqn", "custom", "chain"} and "layer_norm" not in found
    assert len(check(list(found.values()), Resources.local())) == len(found)
    settings = {name: config.settings() for name, config in found.items()}
    assert [settings[name]["passive.threshold"] for name in ("bcq", "redo")] == [0.5, 0.025]
    assert settings["dqn"]["network.width"] == 64
    assert jobs("experiment=r2d2", "optimizer._target_=torch.optim.SGD")[0].config.optimizer.clip_norm == 80


def test_weight_decay_as_a_remedy_is_decoupled_with_any_optimizer():
    typed = *TINY, "trainer.iterations=1", "passive=weight_decay", "passive.strength=5"
    ours, theirs = (
        trained(*typed),
        trained(*typed, "optimizer._target_=torch.optim.Adam", "optimizer.eps=3.125e-4"),
    )
    torch.testing.assert_close(*(pair.learners["passive"].tensors["online"] for pair in (ours, theirs)))


def test_an_algorithms_own_choice_of_loss_stands():
    Path("chosen.py").write_text(
        "from tandemrl.algorithms import DQN\nclass Mine(DQN):\n    loss: str = 'huber'\n"
    )
    rule = build.learner(
        jobs("passive._target_=chosen.Mine", "agent.double=false")[0].config, "passive"
    ).algorithm
    assert (rule.loss, rule.double) == ("huber", False)


def test_an_edited_module_of_a_gym_id_is_not_resumed():
    Path("worlds.py").write_text("import toy_envs\n")
    call(*(typed := (*TINY, "env=gym", "env.id=worlds:Chain-v0", "output_dir=run")))
    Path("worlds.py").write_text("import toy_envs\nSIZE = 2\n")
    with pytest.raises(ConfigError, match="has been edited"):
        call(*typed)


REGISTERS = """
import gymnasium

gymnasium.register("Maze-v0", entry_point="maze:Chain")

def make():
    return gymnasium.make("Maze-v0")
"""


@pytest.mark.parametrize("env", ["env=gym env.id=mazes:Maze-v0", "env._target_=mazes.make"])
def test_an_edited_entry_point_is_neither_resumed_nor_trained_by_a_waiting_job(env, monkeypatch):
    monkeypatch.delitem(gymnasium.registry, "Maze-v0", raising=False)
    for name in ("mazes", "maze"):
        sys.modules.pop(name, None)
    Path("mazes.py").write_text(REGISTERS)
    Path("maze.py").write_text("from toy_envs import Chain\n")
    typed = *TINY, *env.split()
    call(*typed, "output_dir=run")
    (waiting,) = placed("sweep", *typed)
    Path("maze.py").write_text("from toy_envs import Lottery as Chain\n")
    with pytest.raises(ConfigError, match="has been edited"):
        call(*typed, "output_dir=run")
    code.check_env.cache_clear()  # As in a new worker.
    assert ["has been edited" in str(error) for error in run_together([waiting])] == [True]
    # An older run holds the hash of `mazes` alone, and still continues.
    assert not code.module_edited(code.of_gym_id("mazes:Maze-v0"), code.fingerprint("env", "mazes.Env"))


@pytest.mark.parametrize("network", ["network.width=16", "network.width=128", "env=minatar"])
def test_the_kernels_follow_a_loss_through_several_batches_as_autograd_does(network):
    typed = WITH_EXAMPLES, *SHORT, network, "passive=chain", "passive.weight=300", "trainer.iterations=1"
    pair = trained(*typed)
    learner, update, draw = pair.learners["passive"], pair.make_update(), pair.draw()
    assert type(learner.passes) is not Passes
    fast = trial(update.learners, lambda: update(draw))
    learner.to(CPU, Route())
    torch.testing.assert_close(fast, trial(update.learners, lambda: update(draw)), rtol=1e-3, atol=1e-5)


def test_an_empty_option_file_is_named():
    Path("blank/passive").mkdir(parents=True)
    Path("blank/passive/idea.yaml").touch()
    with pytest.raises(ConfigError, match="passive=idea gives neither"):
        jobs("--config-dir=blank", "passive=idea")


def test_a_field_that_the_users_file_omits_is_a_setting():
    write_loss("unlisted")
    Path("mine/passive").mkdir(parents=True)
    Path("mine/passive/scaled.yaml").write_text("name: scaled\n_target_: unlisted.Scaled\n")
    found = jobs("--config-dir=mine", "passive=dqn,scaled", "passive.power=2,3")
    rules = [build.learner(job.config, "passive").algorithm for job in found]
    assert [getattr(rule, "power", None) for rule in rules] == [None, 2, 3]
    with pytest.raises(ConfigError, match=r"Did you mean passive\.power"):
        jobs("--config-dir=mine", "passive=scaled", "passive.powr=2")


def test_whether_loss_follows_agent_does_not_depend_on_the_modules_name():
    class Inherits(DQN):
        pass

    class Declares(DQN):
        loss: str = "huber"

    Declares.__module__ = DQN.__module__
    assert (classes.follows_agent(Inherits), classes.follows_agent(Declares)) == (
        {"loss", "double"},
        {"double"},
    )


def test_null_for_an_argument_of_the_users_class_is_another_job_than_its_default():
    typed = "optimizer._target_=torch.optim.SGD"
    assert jobs(typed)[0].config.digest() != jobs(typed, "optimizer.foreach=null")[0].config.digest()


WORLD = """
import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv

def make(force=10):
    env = CartPoleEnv()
    env.force_mag = force
    return env

class Scaled(gymnasium.RewardWrapper):
    def reward(self, reward):
        return {} * reward
"""


def test_an_environment_may_come_from_a_function_and_the_users_wrapper_is_hashed_and_not_imported_unasked():
    Path("made.py").write_text(WORLD.format(5))
    typed = *TINY, "env._target_=made.make", "env.force=3", "env.wrappers=[made.Scaled]"
    env = build.make_env(jobs(*typed)[0].config.env)
    env.reset(0)
    assert (env.unwrapped.force_mag, env.step(0)[1]) == (3, 5)

    wrapped = *TINY, "env=gym", "env.id=CartPole-v1", "env.wrappers=[made.Scaled]", "output_dir=run"
    call(*wrapped)
    for name in ("evaluate", "export"):
        with pytest.raises(ConfigError, match=r"code of made\.Scaled"):
            call(name, "run")
    Path("made.py").write_text(WORLD.format(6))
    with pytest.raises(ConfigError, match=r"other settings: env\.wrappers"):
        call(*wrapped)


def test_the_module_of_a_gym_id_is_found_in_the_config_dir_and_is_no_part_of_the_identity():
    Path("mine").mkdir()
    Path("mine/places.py").write_text("import toy_envs\n")
    typed = "--config-dir=mine", "env=gym", "env.id=places:Chain-v0"
    before = jobs(*typed)[0].config
    assert build.space(before.env).actions == 2
    Path("mine/places.py").write_text("import toy_envs\nSIZE = 2\n")
    after = jobs(*typed)[0].config
    assert before.env.module_hash != after.env.module_hash
    assert before.digest() == after.digest()


def test_a_built_in_algorithm_takes_one_python_file_and_one_yaml_file():
    shutil.copytree(
        EXAMPLES.parent / "src/tandemrl", "clone/src/tandemrl", ignore=shutil.ignore_patterns("*.pyc")
    )
    shutil.copytree(EXAMPLES.parent / "conf", "clone/conf")
    Path("clone/src/tandemrl/algorithms/mine.py").write_text(
        "from tandemrl.algorithms import DQN\nclass Mine(DQN):\n    size: float = 1\n"
    )
    Path("clone/conf/passive/mine.yaml").write_text("name: mine\n_target_: tandemrl.algorithms.mine.Mine\n")
    environment = ENVIRONMENT | {"PYTHONPATH": str(Path("clone/src").resolve())}
    command(
        *TINY, "trainer.iterations=1", "passive=mine", "passive.size=2", "output_dir=run", env=environment
    )
    stored = Path("run/config.yaml").read_text()
    assert "size: 2.0" in stored and "_target_" not in stored
