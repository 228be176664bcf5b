"""Runs stored by earlier versions open, whole. Never regenerate these fixtures: migrate them."""

import io
import json
import shlex
import shutil
from pathlib import Path

import pytest
import torch
import zstandard
from helpers import TESTS, call, command, contents, jobs, results, same_tensors

from tandemrl import Trainer
from tandemrl.errors import TandemError
from tandemrl.runs import FORMAT, migrations
from tandemrl.runs.folder import RunFolder, find_runs

# What the version that stored the run went on to compute. Earlier formats drew other random numbers.
NEXT_LOSSES = {3: [1.4778795, 2.7562702]}


def stored(name, folder):
    """Copy a fixture to `folder`, and return the arguments that trained it, less its output_dir."""
    shutil.copytree(TESTS / f"data/run_format_{name}", folder)
    return json.loads(Path(folder, "run.json").read_text())["command"].split()[1:-1]


def suggested(*arguments):
    with pytest.raises(TandemError, match="from before the defaults of") as refusal:
        call(*arguments)
    return shlex.split(str(refusal.value).splitlines()[1])[1:]


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_run_is_listed_and_continues(version, capsys):
    typed = stored(version, "run")
    before, files = results("run"), contents("run")
    call("status", "run")
    assert "1 finished" in capsys.readouterr().out
    call("evaluate", "run", "--episodes=1")
    call(*typed, "output_dir=run")
    with pytest.raises(TandemError, match="other settings: seed=1"):
        call(*typed, "seed=1", "output_dir=run")
    assert contents("run") == files
    call(*typed, "trainer.iterations=3", "output_dir=run")
    after = results("run")
    assert [{key: row[key] for key in before[0]} for row in after[:-2]] == before
    if version in NEXT_LOSSES:  # Other processors may differ in the last bits.
        assert [float(row["loss"]) for row in after[-2:]] == pytest.approx(NEXT_LOSSES[version], rel=1e-3)
    assert json.loads(Path("run/run.json").read_text())["format"] == FORMAT


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_run_goes_on_from_all_that_its_checkpoint_holds(version, monkeypatch):
    typed, found, run = stored(version, "run"), [], Trainer._train
    files = {path.name.split("-")[0]: path.read_bytes() for path in Path("run/checkpoint").glob("*.pt*")}
    monkeypatch.setattr(
        Trainer, "_train", lambda t, until: (found.append(t._pairs[0].state_dict()), run(t, until))
    )
    call(*typed, "trainer.iterations=3", "output_dir=run")
    (passive,) = found[0]["passive"].values()
    for role, state in (("active", found[0]["active"]), ("passive", passive["agent"])):
        saved = torch.load(io.BytesIO(files[role]))["learner"]["tensors"]
        tensors = {name: each for name, each in saved.items() if torch.is_tensor(each)}
        assert len(tensors) > 3 and same_tensors(
            tensors, {n: state["learner"]["tensors"][n] for n in tensors}
        )
    for name, (chunk,) in (("replay", found[0]["replay"]), ("own", passive["stored"])):
        torch.testing.assert_close(
            chunk, torch.load(io.BytesIO(zstandard.decompress(files[name]))), rtol=0, atol=0
        )


def test_a_newer_format_is_refused_by_name():
    shutil.copytree(TESTS / "data/run_format_1", "run")
    Path("run/run.json").write_text(json.dumps({"format": FORMAT + 1}))
    with pytest.raises(TandemError, match=f"format version {FORMAT + 1}.*Upgrade"):
        call("output_dir=run")


def test_an_old_command_is_told_the_overrides_that_continue_its_run():
    typed = [*stored("2_gym", "run"), "trainer.iterations=3", "output_dir=run"]
    before = contents("run")
    continuing = suggested(*typed)
    assert contents("run") == before
    call(*continuing)
    # Without clipping, the cliff would make the losses far larger.
    assert all(0.1 < float(row["loss"]) < 10 for row in results("run")[-2:])
    assert suggested(*typed) == continuing
    with pytest.raises(TandemError, match=r"other settings: .*seed=1"):
        call(*typed, "seed=1")


def test_the_former_defaults_of_a_gymnasium_task_are_those_of_classic_control():
    (old,), (new,) = jobs("env=cartpole"), jobs("env=gym", "env.id=CartPole-v1")
    then, now = old.config.settings(), new.config.settings()
    then |= {"env.observation_layout": "guess", "env.observation_scale": "bytes"}
    changed = {key for key in then if then[key] != now.get(key) and not key.startswith("network.")}
    former = migrations.former_defaults(then, {"first_format": 2})
    assert changed - former.keys() == {"env.name", "env.max_episode_steps"}


def test_an_old_sweep_finds_its_jobs_unless_new_values_are_typed():
    typed = ["-m", *stored("2_gym", "sweep/old"), "epsilon.end=0.3,0.5", "output_dir=sweep"]
    continuing = suggested(*typed)
    assert len(find_runs(Path("sweep"))) == 1
    assert "1 to run, 1 finished" in command(*continuing).stdout
    assert "2 to run." in command(*typed, "env.reward_clip=null").stdout
    assert len(find_runs(Path("sweep"))) == 4


def test_a_job_that_stopped_at_a_passive_divergence_goes_on():
    typed = stored("2_diverged", "run")
    status = RunFolder(Path("run")).status()
    assert (status.diverged, status.failed) == ({"passive": 56}, True)
    call(*typed, "output_dir=run")
    status = RunFolder(Path("run")).status()
    assert (status.state, status.diverged, status.complete) == ("diverged", {"passive": 56}, True)
    assert [row["iteration"] for row in results("run", "active")] == list("0123")


def test_the_hash_of_an_environments_module_moves_into_its_settings():
    values = {"env": {"name": "gym", "id": "mine:Maze-v0"}}
    assert migrations.settings(values, {"first_format": 2, "env_code": "abc"})["env"] == values["env"] | {
        "module_hash": "abc",
        "observation_layout": "guess",
        "observation_scale": "bytes",
    }


@pytest.mark.parametrize(
    "typed", ["env=gym env.id=Taxi-v4 passive=bcq", "env._target_=toy_envs.Chain", "env=atari"]
)
def test_the_migration_leaves_todays_settings_alone(typed):
    (job,) = jobs(*typed.split())
    assert migrations.settings(job.config.plain()) == job.config.plain()
