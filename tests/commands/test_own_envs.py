"""The user's environment, through the command and with its defaults."""

import shutil
from pathlib import Path

import minari
import numpy as np
import pytest
from helpers import R2D2, TESTS, TINY, call, command, results

from tandemrl import ConfigError
from tandemrl.runs.folder import RunFolder

BRIEF = "network.width=32", "trainer.iterations=1", "trainer.train_steps=600", "trainer.eval_steps=20"
MINIGRID = "env=gym", "env.id=minigrid:MiniGrid-Empty-5x5-v0"


def final_returns(folder):
    return [float(row["eval_return"]) for row in results(folder)[-2:]]


def test_rewards_are_not_clipped_so_both_agents_take_the_better_bet():
    call("env._target_=toy_envs.Bet", "network.width=32", "trainer.iterations=3", "output_dir=run")
    assert final_returns("run") == pytest.approx([5, 5], abs=0.6)


def test_exploration_starts_high_enough_to_solve_frozen_lake():
    lake = "env=gym", "env.id=FrozenLake-v1", "+env.kwargs.is_slippery=false"
    length = "trainer.iterations=1", "trainer.train_steps=14000", "trainer.eval_steps=60"
    call(*lake, *length, "network.width=64", "output_dir=run")
    assert final_returns("run")[0] == 1


def test_an_image_in_a_dict_trains_a_convolution_that_reads_the_other_entries():
    length = "trainer.iterations=1", "trainer.train_steps=2000", "trainer.eval_steps=600"
    done = command("env._target_=toy_envs.Cockpit", *length, "network.width=16", "output_dir=run")
    assert "an image of 5 x 5 with 6 channels" in done.stdout + done.stderr
    # Always right, an agent earns 1 a step for 1 / 0.3 steps. Blind to the gear, it would earn half.
    assert final_returns("run")[0] == pytest.approx(1 / 0.3, rel=0.2)


def test_the_remedy_for_minigrids_mission_works_as_it_is_printed():
    with pytest.raises(ConfigError, match="mission") as raised:
        call(*MINIGRID, *TINY, "output_dir=run")
    assert not Path("run").exists()
    call(*MINIGRID, *TINY, str(raised.value).split("'")[-2], "output_dir=run")
    assert len(results("run")) == 8


def test_the_remedy_for_any_other_entry_works_as_it_is_printed():
    with pytest.raises(ConfigError, match="note") as raised:
        call("env._target_=toy_envs.Annotated", *TINY)
    call("env._target_=toy_envs.Annotated", *TINY, str(raised.value).split("'")[-2], "output_dir=run")
    assert len(results("run")) == 8


def test_a_function_makes_the_environment_and_a_normalising_wrapper_is_refused():
    typed = "env._target_=toy_envs.make_cartpole", *TINY
    call(*typed, "output_dir=run")
    assert min(final_returns("run")) >= 8
    with pytest.raises(ConfigError, match="The wrapper NormalizeObservation keeps"):
        call(*typed, "env.wrappers=[gymnasium.wrappers.NormalizeObservation]")


def test_a_registered_module_is_found_in_the_current_folder_or_the_config_dir():
    Path("mine").mkdir()
    shutil.copy(TESTS / "toy_envs.py", "mine/mygym.py")
    typed = "env=gym", "env.id=mygym:Lottery-v0", *TINY
    command(*typed, "output_dir=../here", cwd="mine")
    command("--config-dir", "mine", *typed, "output_dir=there")
    assert results("here") == results("there")


def test_cut_episodes_are_counted_and_the_setting_is_named():
    done = command("env._target_=toy_envs.Fixed", "env.length=0", *TINY, "output_dir=run")
    assert "env.max_episode_steps" in done.stdout + done.stderr
    assert {(row["eval_episodes"], row["eval_cut_episodes"]) for row in results("run")} == {("1", "1")}


@pytest.mark.parametrize("value", ["nan", "-inf"])
def test_a_reward_that_is_not_finite_ends_the_run_and_names_the_environment(value):
    done = command("env._target_=toy_envs.Spoils", f"env.value='{value}'", *BRIEF, "output_dir=run", status=1)
    assert f"At step 40 of an episode, the environment toy_envs.Spoils gave the reward {value}" in done.stderr
    assert "learning rate" not in done.stderr and "Traceback" not in done.stderr
    assert RunFolder(Path("run")).status().state == "failed"


def test_a_run_on_global_generators_resumes_exactly():
    typed = "env._target_=toy_envs.GlobalDraws", *TINY
    call(*typed, "output_dir=whole")
    for iterations in (1, 3):
        call(*typed, f"trainer.iterations={iterations}", "output_dir=parts")
    assert results("parts") == results("whole")


@pytest.mark.parametrize("protocol", [TINY, [each for each in R2D2 if each != "env=cartpole"]])
def test_an_environment_that_no_seed_determines_resumes_with_a_new_episode(protocol):
    typed = *protocol, "env=custom", "env._target_=toy_envs.Unseeded", "replay.record=true", "output_dir=run"
    done = command(*typed, "trainer.iterations=1")
    assert "resumes with a new episode" in done.stdout + done.stderr
    for iterations in (2, 3):
        call(*typed, f"trainer.iterations={iterations}")
    assert len(results("run")) == 8
    call("export", "run", "--config-dir", str(TESTS))
    episodes = list(minari.MinariDataset("run/minari/replay-v0/data"))
    assert all((np.diff(episode.observations, axis=0) == [0, 1]).all() for episode in episodes)
    assert sum(episode.truncations[-1] for episode in episodes) >= 3
