"""The compiled loop gives the bits of the step-by-step route, and torch's numbers to rounding."""

import subprocess
import sys
import time

import gymnasium
import pytest
import torch
from helpers import ENVIRONMENT, EXAMPLES, TESTS, TINY, jobs, reproducible, same_tensors, small_pair

from tandemrl import ActivePassivePair, Callback, Epsilon, Trainer, trainer
from tandemrl.config import build
from tandemrl.execution import plan, stretches
from tandemrl.execution.cpu.policies import DensePolicy
from tandemrl.kernels import definitions

FORK = "schedule.fork_iteration=1 schedule="
# The learners that the loop is to train.
BOTH, ACTIVE, NEITHER = {"active", "passive"}, {"active"}, set()
CASES = {
    "": BOTH,
    "env=acrobot env.sticky_actions=0.3 network.width=5 network.depth=3 replay.batch_size=33": BOTH,
    "env=mountaincar env.terminal_cap=true network.depth=0 agent.double=false agent.loss=huber": BOTH,
    "env=lunarlander agent.update_period=3 agent.n_step=3 passive.agent.n_step=2": BOTH,
    "env=gym env.id=FrozenLake-v1 passive=sarsa passive.agent.tau=0.1": BOTH,
    "epsilon.start=1 epsilon.decay_steps=77 passive=monte_carlo passive.agent.discount=0.9": BOTH,
    "passive.updates=3 passive.replay_capacity=37 passive.agent.target_period=7": BOTH,
    "passive.targets=active_policy passive.frozen_layers=1": BOTH,
    "passive.targets=active_both agent.double=false agent.reset_period=70": BOTH,
    f"{FORK}fork_fixed_policy schedule.epsilon=0.5": BOTH,
    f"{FORK}fork_fixed_replay": BOTH,
    f"{FORK}groundhog callbacks=[probes,visited]": BOTH,
    f"{FORK}groundhog passive.targets=active_policy active.agent.tau=0.2": BOTH,
    "passive=distillation": ACTIVE,
    "passive=cql passive.updates=2 passive.agent.target_period=10": ACTIVE,
    "passive=layer_norm": ACTIVE,
    "passive=qr_dqn passive.quantiles=3 passive.optimizer=rmsprop": ACTIVE,
    "passive.targets=active_values passive.updates=2": NEITHER,
    "passive.own_data=0.5": NEITHER,
    "replay.priority_exponent=0.5": NEITHER,
}


def trained(typed, seeds=(0,)):
    configs = [jobs(f"--config-dir={EXAMPLES}", *TINY, *typed.split(), f"seed={s}")[0].config for s in seeds]
    pairs = [build.pair(config, {"passive": config}, config.schedule.plain()) for config in configs]
    fitter = Trainer(**build.trainer_settings(configs[0]), callbacks=build.callbacks(configs[0]))
    fitter.fit_together(pairs)
    return pairs, fitter.route


def compiled(route):
    return {name for name, learner in route["learners"].items() if learner["compiled"]}


def step_by_step(monkeypatch):
    monkeypatch.setattr(plan, "_suits_the_loop", lambda *_: False)
    monkeypatch.setattr(DensePolicy, "episodes", lambda *_: None)


def assert_same(pair, other):
    assert reproducible(pair.results) == reproducible(other.results)
    assert all(same_tensors(a.tensors, b.tensors) for a, b in zip(pair.everyone, other.everyone, strict=True))
    saved = ({key: each.state_dict()[key] for key in ("active", "replay")} for each in (pair, other))
    ours, theirs = ([s["active"]["collector"], s["replay"], s["active"]["learner"]["tensors"]] for s in saved)
    for state in (ours, theirs):
        del state[0]["checksum"], state[2]["optimizer"]
    torch.testing.assert_close(ours, theirs, rtol=0, atol=0)


@pytest.mark.parametrize("typed", CASES)
def test_the_loop_gives_the_bits_of_the_step_by_step_route(typed, monkeypatch):
    (pair,), route = trained(typed)
    assert compiled(route) == CASES[typed]
    step_by_step(monkeypatch)
    assert_same(pair, trained(typed)[0][0])


@pytest.mark.parametrize("typed", ["", "passive=distillation", "passive=munchausen passive.updates=2"])
def test_seeds_together_get_their_bits_alone(typed, caplog):
    together, route = trained(typed, seeds=(0, 1, 2))
    assert route["stacked"] == bool(typed) and "one by one" not in caplog.text
    assert_same(together[1], trained(typed, seeds=(1,))[0][0])


@pytest.mark.parametrize("typed", list(CASES)[:9])
def test_the_loop_gives_torchs_weights_to_rounding(typed, monkeypatch):
    """Random play keeps the data the same where rounding would tip a greedy action."""
    typed = (
        typed.replace("epsilon.decay_steps=77", "") + " epsilon.start=1 epsilon.end=1 trainer.iterations=1"
    )
    (pair,), _ = trained(typed)
    monkeypatch.setattr(definitions, "fingerprint", lambda _: "edited")
    (plain,), route = trained(typed)
    definitions.stands_in.cache_clear()
    assert {each["passes"] for each in route["learners"].values()} == {"torch"}
    for ours, theirs in zip(pair.everyone, plain.everyone, strict=True):
        torch.testing.assert_close(ours.tensors, theirs.tensors, rtol=1e-3, atol=1e-5)
        assert ours.record.rows[-1]["loss"] == pytest.approx(theirs.record.rows[-1]["loss"], rel=1e-4)


@pytest.mark.parametrize("typed", ["passive.targets=active_both", "env=lunarlander passive.updates=2"])
def test_a_second_core_changes_nothing(typed, monkeypatch):
    monkeypatch.setattr(trainer, "usable_cores", lambda: 2)
    (pair,), route = trained(f"{typed} network.width=32")
    assert compiled(route) == BOTH and route["learners"]["passive"]["runs"] == "second core"
    assert_same(pair, trained(f"{typed} network.width=32 trainer.threads=1")[0][0])


def test_a_subclass_that_plays_otherwise_takes_effect():
    class Random(Epsilon):
        def at(self, step, *, warmup):
            return 1.0

    class RandomPair(ActivePassivePair):
        def epsilon_at(self, step, phase=None):
            return 1.0

    pairs = [small_pair(epsilon=each) for each in (Epsilon(start=1, end=1), Random(), Epsilon())]
    pairs[2].__class__ = RandomPair
    for pair in pairs:
        Trainer(iterations=1, train_steps=100, eval_steps=0, device="cpu").fit(pair)
    assert all(same_tensors(pair.active.tensors, pairs[0].active.tensors) for pair in pairs[1:])


def test_a_slow_environment_gets_short_stretches():
    """So that a run stops soon. Steps of 5 ms leave about 20 to a stretch."""
    steps = []

    class Slow(gymnasium.Wrapper):
        def step(self, action):
            time.sleep(0.005)
            return super().step(action)

    class Watch(Callback):
        def on_progress(self, trainer, pair):
            steps.append(pair.step)

    fitter = Trainer(iterations=1, train_steps=400, eval_steps=0, device="cpu", callbacks=[Watch()])
    fitter.fit(small_pair(env=lambda: Slow(gymnasium.make("CartPole-v1"))))
    assert compiled(fitter.route) == BOTH and len(steps) > 4


@pytest.mark.parametrize("longest", [1, 5])
def test_results_never_depend_on_where_stretches_are_cut(longest, monkeypatch):
    cases = "passive=sarsa passive.agent.target_period=6", "passive=distillation replay.capacity=20"
    whole = [trained(typed)[0][0] for typed in cases]
    monkeypatch.setattr(stretches, "LONGEST_COMPILED_STRETCH", longest)
    for typed, pair in zip(cases, whole, strict=True):
        assert_same(pair, trained(typed)[0][0])


_SHAPES = """
import itertools, torch
from tandemrl import LearnerSpec
from tandemrl.envs import Space
from tandemrl.execution.plan import acting_learner
from tandemrl.kernels.tiles import WIDTH
from tandemrl.networks import MLP

torch.manual_seed(0)
for inputs, width, depth, batch in itertools.product((1, 19), (3, 16, 45), (0, 1, 3), (1, 32, 70)):
    space = Space((inputs,), "float32", actions=1 + batch % 6)
    learner = acting_learner(LearnerSpec(network=MLP(width=width, depth=depth)), space)
    learner.tensors["online"].normal_(0, 0.3)
    x, pull = torch.randn(batch, inputs), torch.randn(batch, space.actions)
    expected, found = learner.online(x), learner.passes.online(x)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)
    assert learner.policy.actions(x.numpy()) == expected.argmax(-1).tolist()
    gradients = learner.passes.shaped(learner.passes.gradients((found * pull).sum()))
    plain = torch.autograd.grad(expected, list(learner.online.parameters()), pull)
    torch.testing.assert_close(gradients, list(plain), rtol=1e-3, atol=1e-3)
print(WIDTH)
"""


@pytest.mark.parametrize("processor", [{}, {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}])
def test_the_dense_kernels_give_torchs_numbers_with_registers_of_either_width(processor):
    done = subprocess.run(
        [sys.executable, "-c", _SHAPES],
        env=ENVIRONMENT | processor,
        cwd=TESTS,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.strip() in (("8",) if processor else ("8", "16"))
