"""Hydra's flags and habits through the command, and a command whose streams or imports are cut off."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from helpers import COMMAND, ENVIRONMENT, TINY, call, command, results

from tandemrl.errors import ConfigError, warn_once
from tandemrl.runs.folder import find_runs

BRIEF = [*TINY, "trainer.iterations=1", "trainer.train_steps=30"]


@pytest.fixture(autouse=True)
def _own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    warn_once.cache_clear()


@pytest.fixture
def shown(capsys):
    def show(*arguments):
        capsys.readouterr()
        call(*arguments)
        return yaml.safe_load(capsys.readouterr().out)

    return show


def stored(folder):
    return yaml.safe_load(Path(folder, "config.yaml").read_text())


def test_cfg_shows_each_class_and_the_unit_of_steps(shown, capsys):
    values = shown("--cfg=job", "env=atari", "passive=cql")
    assert [values[key]["_target_"] for key in ("env", "network", "passive")] == [
        "tandemrl.envs.Atari",
        "tandemrl.networks.Nature",
        "tandemrl.algorithms.CQL",
    ]
    call("--cfg=job", "env=atari")
    assert "an agent step is four frames" in capsys.readouterr().out


def test_cfg_all_and_cfg_hydra_take_a_learners_own_keys(shown):
    typed = "passive.optimizer=rmsprop", "passive.network.width=3", "hydra.job.name=mine"
    both, hydra = shown("--cfg=all", *typed), shown("--cfg=hydra", *typed)
    assert (both["passive"]["network"], both["passive"]["optimizer"]["name"]) == ({"width": 3}, "rmsprop")
    assert hydra == {"hydra": both["hydra"]}
    assert shown("--cfg=hydra", "--resolve", "--package=hydra.job.name", *typed) == "mine"


def test_info_and_help_take_a_learners_own_option():
    assert "optimizer/rmsprop" in command("--info=defaults", "passive.optimizer=rmsprop").stdout
    assert "Usage:" in command("--help", "passive.optimizer.lr=1").stdout


def test_a_run_starts_again_from_its_config_in_every_spelling(shown):
    note = "${seed} is text, and so is ${"
    call(
        *BRIEF,
        "env=acrobot",
        "passive=cql",
        "passive.optimizer=rmsprop",
        f"note={note}",
        "tags=[1e3,null]",
        "output_dir=first",
    )
    call("--config-dir", "first", "--config-name", "config", "output_dir=second")
    assert stored("second") == stored("first") | {"output_dir": "second"}
    assert (stored("second")["note"], stored("second")["tags"]) == (note, ["1e3", "null"])
    assert [row["loss"] for row in results("second")] == [row["loss"] for row in results("first")]

    expected = shown("--cfg=job", "--config-path=first")
    assert (expected["env"]["name"], expected["output_dir"]) == ("acrobot", None)
    shutil.copy("first/config.yaml", "copy.yaml")
    Path("shown.yaml").write_text(yaml.safe_dump(expected))
    for flags in (
        "-cd first",
        "-cp first -cn config.yaml",
        "-cn first/config.yaml",
        f"-cn {Path('copy.yaml').resolve()}",
        "-cd . -cn copy",
        "-cp . -cn shown",
    ):
        assert shown("--cfg=job", *flags.split()) == expected

    changed = shown(
        "--cfg=job", "-cp", "first", "passive=rem", "passive.heads=3", "schedule=groundhog", "seed=4"
    )
    assert "alpha" not in changed["passive"]
    assert changed["passive"]["optimizer"] == expected["passive"]["optimizer"]
    assert (changed["passive"]["heads"], changed["schedule"]["rewinds"], changed["seed"]) == (3, True, 4)
    assert changed["replay"] == expected["replay"]
    with pytest.raises(ConfigError, match="env= brings values"):
        call("-cp", "first", "env=cartpole")


def test_a_config_of_an_older_format_keeps_its_meaning(shown):
    values = shown("--cfg=job", "env=gym", "env.id=CartPole-v1", "env.reward_clip=1")
    for key in ("_target_", "wrappers", "observation_layout", "observation_scale"):
        del values["env"][key]
    del values["note"], values["tags"], values["collector"], values["agent"]["n_step"]
    Path("old.yaml").write_text(yaml.safe_dump(values))
    again = shown("--cfg=job", "-cp", ".", "-cn", "old", "agent.n_step=3")
    assert (again["env"]["observation_layout"], again["env"]["reward_clip"]) == ("guess", 1)
    assert again["agent"]["n_step"] == 3


def test_running_again_after_an_edit_says_so_and_stores_the_new_hash(shown, caplog):
    Path("again.py").write_text("from tandemrl.algorithms import DQN\nclass Mine(DQN): pass\n")
    call(*BRIEF, "passive._target_=again.Mine", "output_dir=first")
    before = stored("first")["passive"]["_code_"]
    assert shown("--cfg=job", "-cp", "first")["passive"]["_code_"] == before
    assert "edited" not in caplog.text
    Path("again.py").write_text("from tandemrl.algorithms import CQL\nclass Mine(CQL): pass\n")
    assert shown("--cfg=job", "-cp", "first")["passive"]["_code_"] != before
    assert "passive._target_ names has been edited" in caplog.text


@pytest.mark.parametrize("mode", ["--run", "--multirun"])
def test_env_set_reaches_the_job_before_its_code_is_imported(mode):
    Path("reads.py").write_text(
        "import os\nfrom tandemrl import Callback\nWORD = os.environ['WORD']\n"
        "class Writes(Callback):\n"
        "    def on_fit_end(self, trainer, pair):\n"
        "        (self.run_folder / 'word').write_text(WORD)\n"
    )
    command(
        mode, *BRIEF, "+hydra.job.env_set.WORD=set", "+callbacks.a._target_=reads.Writes", "output_dir=run"
    )
    assert [(folder.path / "word").read_text() for folder in find_runs(Path("run"))] == ["set"]


@pytest.mark.parametrize(("mode", "closed"), [("--run", "2>&-"), ("--multirun", "<&- >&- 2>&-")])
def test_it_trains_with_closed_streams(mode, closed):
    shell = ["bash", "-c", f'"$@" {closed}', "bash", *COMMAND, mode, *BRIEF, "output_dir=run"]
    assert subprocess.run(shell, env=ENVIRONMENT, timeout=200).returncode == 0
    assert [folder.status().state for folder in find_runs(Path("run"))] == ["finished"]


@pytest.mark.parametrize("module", ["hydra", "torch"])
def test_ctrl_c_during_an_import_ends_the_command_quietly(module):
    """The stand-in for the library turns the interruption into another error, as real ones do."""
    Path(f"slow/{module}").mkdir(parents=True)
    Path(f"slow/{module}/__init__.py").write_text(
        "import os, signal, time\n"
        "try:\n    os.kill(os.getpid(), signal.SIGINT)\n    time.sleep(5)\n"
        "except KeyboardInterrupt:\n    raise ImportError('half imported')\n"
    )
    environment = ENVIRONMENT | {"PYTHONPATH": os.pathsep.join(["slow", ENVIRONMENT["PYTHONPATH"]])}
    done = command(*BRIEF, status=130, env=environment, preexec_fn=_default_sigint)
    assert done.stderr == ""


def _default_sigint():
    signal.signal(signal.SIGINT, signal.SIG_DFL)
