"""Any two settings work together, and both take effect, or the pair is refused for a stated reason."""

import itertools
from functools import cache

import pytest
from helpers import SHORT, TINY, call, reproducible, results, trained

from tandemrl.errors import ConfigError

SETTINGS = {
    "rule": [f"passive={name}" for name in ("sarsa", "monte_carlo", "qr_dqn", "distillation")],
    "targets": [f"passive.targets=active_{part}" for part in ("values", "policy", "both")],
    "schedule": [f"schedule={name}" for name in ("fork_fixed_policy", "fork_fixed_replay", "groundhog")],
    "window": ["passive.replay_capacity=30", "passive.replay_capacity=999"],
    **{
        text: [text]
        for text in (
            "active=qr_dqn",
            "agent.double=false",
            "epsilon.end=0.6",
            "env.sticky_actions=0.5",
            "network.depth=3",
            "passive.updates=2",
            "passive.own_data=0.5",
            "passive.tied_layers=1",
            "passive.frozen_layers=1",
            "passive.twin=true",
            "passive.optimizer=rmsprop",
            "passive.network.width=8",
        )
    },
}
AFTER_A_FORK = ["passive.reinit=true", "schedule.epsilon=0.9"]
PAIRS = [
    pair
    for first, second in itertools.combinations(SETTINGS.values(), 2)
    for pair in itertools.product(first, second)
]
PAIRS += [(a, b) for a in AFTER_A_FORK for values in SETTINGS.values() for b in values]
# By the start of each setting, with a word of the reason.
REFUSED = {
    ("passive=", "passive.targets"): "does not apply",
    ("schedule=", "active=qr_dqn"): "do not fit",
    ("schedule=", "passive.network"): "do not fit",
    ("schedule=", "passive.twin"): "already",
    ("active=qr_dqn", "passive.twin"): "do not fit",
    ("passive.twin", "passive.network"): "do not fit",
    ("passive.tied", "passive.frozen"): "only one",
    ("passive.tied", "passive.network"): "in common",
    ("passive.reinit", "passive.twin"): "only one",
    ("schedule.epsilon", "schedule=fork_fixed_replay"): "does not apply",
    ("schedule.epsilon", "active=qr_dqn"): "do not fit",
    ("schedule.epsilon", "passive.network"): "do not fit",
    ("schedule.epsilon", "passive.twin"): "already",
}
BASE = [
    *TINY,
    "trainer.eval_steps=10",
    "trainer.train_steps=60",
    "replay.capacity=50",
    "optimizer.lr=0.02",
    "seed=1",
]


@cache
def outcome(*settings):
    forks = any(text.startswith("schedule=") for text in settings)
    return reproducible(trained(*BASE, *settings, *["schedule.fork_iteration=1"] * forks).results)


@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_pair_of_settings(first, second):
    needs_fork = first in AFTER_A_FORK and not second.startswith("schedule=")
    context = ("schedule=fork_fixed_policy",) * needs_fork
    reason = next(
        (why for (a, b), why in REFUSED.items() if first.startswith(a) and second.startswith(b)), None
    )
    if reason:
        with pytest.raises(ConfigError, match=reason):
            outcome(*context, first, second)
        return
    both = outcome(*context, first, second)
    assert both[-1]["agent"] == "passive"
    assert "loss" in both[-1]
    if second == "passive.twin=true" and first.startswith(("passive.targets", "passive.tied")):
        assert both == outcome(second)  # What a twin takes from the active agent, it has already.
        return
    for single in (first, second):
        try:
            alone = outcome(*context, single)
        except ConfigError:  # It works only with the other one, which therefore takes effect.
            continue
        assert both != alone


@pytest.mark.parametrize("suite", ["env=minatar", "env=atari trainer.train_steps=24 network.width=8"])
@pytest.mark.parametrize("rule", SETTINGS["rule"])
def test_each_rule_runs_on_images(suite, rule):
    short = "trainer.iterations=1", "env.max_episode_steps=9"
    call(*SHORT, *short, *suite.split(), rule, "output_dir=run")
    assert float(results("run")[-1]["loss"]) > 0
