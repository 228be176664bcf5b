"""`tandemrl evaluate`."""

import re
import statistics
from pathlib import Path

import numpy as np
import pytest
from helpers import R2D2, SHORT, TESTS, TINY, call, trained
from PIL import Image

from tandemrl import ConfigError
from tandemrl.acting.evaluator import Evaluator


def means(capsys):
    return {name: float(mean) for name, mean in re.findall(r"(\w+) +mean (\S+\d)", capsys.readouterr().out)}


@pytest.mark.parametrize("typed", [[*TINY, "passive=bcq"], R2D2], ids=["bcq", "r2d2"])
def test_scores_are_those_of_the_trained_agents_with_the_epsilon_and_episodes_asked_for(typed, capsys):
    call(*typed, "output_dir=run")
    before, pair = sorted(Path("run").rglob("*")), trained(*typed)
    call("evaluate", "run", "--epsilon", "0.3", "--episodes", "4e1", "--seed", "5")
    judge, found = Evaluator(pair.make_env, seed=5, epsilon=0.3), means(capsys)
    for name, learner in pair.learners.items():
        returns = judge.run(learner.policy, steps=2000, iteration=-1).returns[:40]
        assert found[name] == pytest.approx(statistics.fmean(returns), abs=0.006)
    assert sorted(Path("run").rglob("*")) == before


@pytest.mark.parametrize("env", ["cartpole", "minatar", "atari"])
def test_the_video_shows_both_agents_side_by_side(env, capsys):
    call(
        *SHORT,
        f"env={env}",
        "trainer.train_steps=1",
        "trainer.iterations=1",
        "trainer.eval_steps=0",
        "output_dir=run",
    )
    call("evaluate", "run", "--episodes", "1", "--epsilon", "0.5", "--video", "both.gif")
    with Image.open("both.gif") as film:
        first = np.array(film.convert("L"))
        film.seek(film.n_frames - 1)
        changed = first != np.array(film.convert("L"))
    assert [half[26:].any() for half in np.hsplit(changed, 2)] == [True, True]
    assert means(capsys).keys() == {"active", "passive"}


def test_a_run_of_the_first_format_is_scored(capsys):
    call("evaluate", str(TESTS / "data/run_format_1"), "--agent", "Passive")
    assert means(capsys)["passive"] > 8


@pytest.mark.parametrize(
    ("typed", "message"),
    [
        ("--epsilon 5", "from 0 to 1"),
        ("--epsilon nan", "from 0 to 1"),
        ("--episodes 0", "1 to 1,000,000"),
        ("--video film.avi", ".gif or .webp"),
        ("--video precious.gif", "will not be overwritten"),
        ("--video missing/film.gif", "not a folder"),
    ],
)
def test_mistakes_are_named(typed, message):
    Path("precious.gif").touch()
    with pytest.raises(ConfigError, match=message):
        call("evaluate", str(TESTS / "data/run_format_1"), *typed.split())
