"""The readable torch code is the code that counts: a kernel stands in only for what it was tested against."""

import ast
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import ENVIRONMENT, SMALL, TESTS, TINY, command, fit, results, small_pair

from tandemrl import Epsilon, LearnerSpec, Trainer, losses
from tandemrl.algorithms import DQN, Algorithm, MonteCarlo
from tandemrl.envs import Atari, MinAtar
from tandemrl.execution.plan import CPU
from tandemrl.kernels import definitions
from tandemrl.networks import MinAtar2D, MinAtar3D, layers
from tandemrl.optim import Adam, RMSProp
from tandemrl.replay import Batch, Encoder
from tandemrl.tandem.learner import Learner, Route
from tandemrl.tandem.sampling import Sampler
from tandemrl.utils.definitions import digest


@pytest.fixture(autouse=True)
def _no_verdict_outlives_its_test():
    yield
    definitions.stands_in.cache_clear()


@pytest.mark.parametrize("kernel", definitions.DEFINITIONS)
def test_no_fingerprint_is_stale(kernel):
    """If one is, check the kernel against its changed definition, then copy the new fingerprint."""
    assert definitions.fingerprint(kernel) == definitions.DEFINITIONS[kernel].fingerprint


def called_by(function):
    """Our functions that run during `function`, without comprehensions."""
    found = set()
    sys.setprofile(lambda frame, event, _: found.add(frame.f_code) if event == "call" else None)
    try:
        function()
    finally:
        sys.setprofile(None)
    return {code for code in found if "/tandemrl/" in code.co_filename and not code.co_name.startswith("<")}


@pytest.mark.parametrize("network", [None, MinAtar2D(), MinAtar3D()], ids=["dense", "minatar_2d", "minatar"])
def test_a_definition_holds_all_that_the_torch_route_calls_and_the_kernels_do_not(network):
    options = {"active": SMALL}
    if network:
        options = {"env": partial(MinAtar, "breakout"), "active": LearnerSpec(network=network)}
    rule = options["active"].model_copy(update={"algorithm": MonteCarlo()})
    pair = fit(small_pair({"learner": rule}, **options), iterations=1)

    def work():
        pair.make_update()(pair.draw())
        pair.active.policy.action(pair.collector.observation)

    fast = called_by(work)
    for learner in pair.everyone:
        learner.to(CPU, Route())
    held = set().union(*map(definitions.defining_code, definitions.DEFINITIONS))
    assert {code.co_qualname for code in called_by(work) - fast - held} == set()


def doubled(function):
    return lambda *arguments, **options: 2 * function(*arguments, **options)


@pytest.mark.parametrize(
    ("owner", "name", "kernel"),
    [
        (losses, "regression_loss", "regression loss"),
        (Batch, "target", "regression loss"),
        (Algorithm, "action_values", "regression loss"),
        (layers.Dense, "forward", "dense network"),
        (layers, "linear", "dense network"),
    ],
)
def test_an_edit_takes_effect_and_the_run_says_so(owner, name, kernel, monkeypatch, caplog):
    definitions.warn_once.cache_clear()
    plain = fit(small_pair(), iterations=1).results[-1]["loss"]
    monkeypatch.setattr(owner, name, doubled(getattr(owner, name)))
    fitter = Trainer(iterations=1, train_steps=100, eval_steps=0, device="cpu")
    assert fitter.fit(small_pair())[-1]["loss"] != pytest.approx(plain, rel=0.01)
    assert kernel in fitter.route["edited"] and f"{kernel} has been edited" in caplog.text


def test_an_edited_action_rule_and_optimizer_step_take_effect(monkeypatch):
    monkeypatch.setattr(Algorithm, "scores", lambda self, q, heads: torch.tensor([0.0, 1]).expand_as(q))
    monkeypatch.setattr(RMSProp, "plain_step", lambda *_: None)
    pair = small_pair(active=SMALL.model_copy(update={"optimizer": RMSProp()}))
    before = pair.active.snapshot()
    assert torch.equal(fit(pair, iterations=1).active.tensors["online"], before["online"])
    assert set(pair.active.policy.actions(np.random.default_rng(0).normal(size=(50, 4)).astype("f"))) == {1}


def test_an_edited_scaling_reaches_acting_and_stacked_frames(monkeypatch):
    monkeypatch.setattr(Encoder, "_scaled", lambda self, observations: 0 * observations.float())
    policy = fit(small_pair(), iterations=1).active.policy
    assert len(set(policy.actions(np.random.default_rng(0).normal(0, 9, (200, 4)).astype("f")))) == 1
    frames = torch.ones(2, 4, 84, 84, dtype=torch.uint8)
    assert not Encoder(Atari("pong").space, CPU)(frames).any()


def test_an_edit_of_the_source_that_matters_only_late_takes_effect_and_a_comment_does_not_count():
    shutil.copytree(TESTS.parent / "src", "clone/src")
    shutil.copytree(TESTS.parent / "conf", "clone/conf")
    path, clone = Path("clone/src/tandemrl/algorithms/rules.py"), ENVIRONMENT | {"PYTHONPATH": "clone/src"}
    line = "        next_q, next_action, usable = self.bootstrap(batch, own, active)\n"
    source = path.read_text()
    path.write_text(source.replace(line, f'        """A docstring."""\n\n        # A comment.\n{line}'))
    assert "edited" not in command(*TINY, "output_dir=same", env=clone).stderr
    path.write_text(source.replace(line, f"{line}        next_q = next_q * (batch.step <= 180)\n"))
    assert "regression loss has been edited" in command(*TINY, "output_dir=late", env=clone).stderr
    same, late = ([float(row["loss"]) for row in results(name, "active")[1:]] for name in ("same", "late"))
    assert late[:2] == pytest.approx(same[:2], rel=1e-4) and late[2] < 0.9 * same[2]


def test_an_edit_to_a_kernel_reaches_the_compiled_kernels_of_other_files_that_call_it():
    shutil.copytree(TESTS.parent / "src", "clone/src", ignore=shutil.ignore_patterns("__pycache__"))
    script = """
import numpy as np
from tandemrl.kernels import classic
classic.reset(task := classic.Task(classic.CARTPOLE, 0.0, np.zeros(5), np.zeros(4, "f")), 0)
print(task.state[0])
"""
    run = partial(subprocess.check_output, [sys.executable, "-c", script], env={"PYTHONPATH": "clone/src"})
    assert -0.05 < float(run()) < 0.05
    path = Path("clone/src/tandemrl/kernels/random.py")
    path.write_text(path.read_text().replace("* 2.0**-53", "* 0.0"))
    assert float(run()) == -0.05


def test_the_hash_of_code_sees_each_value_and_operator():
    texts = [
        "x = 0",
        "x = 1",
        "x = None",
        "x = ''",
        "x = 0.0",
        "x = a + b",
        "x = a - b",
        "x = b - a",
        "y = 0",
    ]
    assert len({digest(ast.parse(text)) for text in texts}) == len(texts)
    assert digest(ast.parse("def f(x: int) -> int:\n  'Doc.'\n  return (x)  # c")) == digest(
        ast.parse("def f(x):\n    return x")
    )


@pytest.mark.parametrize(
    ("owner", "name", "edit"),
    [
        (DQN, "bootstrap", lambda self, batch, own, active: (0 * own.next_q, batch.action, None)),
        (Batch, "discount", lambda self, gamma: 0 * self.reward),
        (Epsilon, "at", lambda self, step, warmup: 1.0),
        (Learner, "sync_target", lambda *_: None),
        (Sampler, "uniform", lambda *_, step: np.zeros(16)),
        (Adam, "plain_step", lambda *_: None),
    ],
)
def test_an_edit_to_what_the_compiled_loop_stands_in_for_takes_effect(owner, name, edit, monkeypatch):
    plain = fit(small_pair(), iterations=1).results[-1]["loss"]
    monkeypatch.setattr(owner, name, edit)
    assert fit(small_pair(), iterations=1).results[-1]["loss"] != pytest.approx(plain, rel=1e-3)
