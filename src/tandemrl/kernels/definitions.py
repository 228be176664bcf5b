"""Which Python code each kernel stands in for.

The Python code is the definition. A kernel runs only while that code, with all that it calls, is what the
kernel was tested against, so an edit always takes effect. After changing a definition on purpose, bring the
kernel into line, and put here the fingerprint that the tests report.
"""

import ast
import hashlib
import inspect
import sys
import textwrap
from collections.abc import Iterator
from functools import cache
from pkgutil import resolve_name
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple

from tandemrl.errors import warn_once
from tandemrl.utils.definitions import digest


class Definition(NamedTuple):
    """Methods are listed by module. The plain functions and the constants that they name are found."""

    fingerprint: str
    members: dict[str, str]


_NETWORK = {
    "networks.network": "QNetwork.outputs",
    "networks.layers": "Dense.forward Dense._sums Dense.as_stored Output.forward",
    "networks.products": "_Linear.forward _Linear.backward",
    "networks.passes": "Passes.begin Passes.online Passes.target Passes.with_weights Passes.gradients",
}
_VALUES = {"networks.readout": "Readout.values Readout.plain Readout.by_head"}
_LOOP = {
    "settings": "Epsilon.at",
    "envs.base": "Env.reset Env.step Env.step_in_parallel",
    "envs.classic": "ClassicControl._reset ClassicControl._step",
    "acting.policy": "Policy.action Policy.actions",
    "acting.collector": "Collector.step Collector.record",
    "acting.evaluator": "Evaluator.run",
    "acting.resumable_env": "ResumableEnv.explore ResumableEnv.advance ResumableEnv._begin",
    "replay.ring": "Replay.add Replay.observe Replay._finish_episode Replay.choose Replay.gather",
    "replay.batch": "Batch.__init__ Batch._read Batch.discount Batch.next_action Batch.monte_carlo_return",
    "algorithms.outputs": "Outputs.next_online Outputs.next_q Outputs.next_target Outputs.next_target_q "
    "Outputs._inputs Outputs._outputs",
    "algorithms.rules": "DQN.bootstrap Sarsa.bootstrap",
    "optim.base": "Optimizer.clip Elementwise.step",
    "optim.adam": "Adam._descend",
    "tandem.diagnostics": "measure_active measure_passive",
    "tandem.learner": "Learner.outputs Learner.backward Learner.step Learner.sync_target "
    "Learner.average_target",
    "tandem.pair": "ActivePassivePair.epsilon_at ActivePassivePair.play ActivePassivePair.update_due "
    "ActivePassivePair.draw ActivePassivePair._sample ActivePassivePair.after_update",
    "tandem.passive": "PassiveAgent.own_samples PassiveAgent._sample",
    "tandem.sampling": "Sampler.uniform Sampler.choose",
    "tandem.sources": "OneEnvironment.players OneEnvironment.play OneEnvironment.gather",
    "tandem.update": "Update.read Update.learn",
    "execution.engine": "Engine.run Engine._lead",
}
DEFINITIONS = {
    "dense network": Definition("bc331bb38e17", _NETWORK),
    "MinAtar network": Definition(
        "6597a7e5316b",
        {
            "networks.layers": "VolumeConv.forward VolumeConv._convolve VolumeConv.as_stored "
            "VolumeConv.activate Conv.forward Conv._convolve Conv.as_stored Conv.activate"
        },
    ),
    "observations' scaling": Definition(
        "3961631e3079", {"replay.encoder": "Encoder.__call__ Encoder._scaled"}
    ),
    "greedy action": Definition(
        "3d654eba8712",
        _VALUES
        | {
            "acting.policy": "Policy._greedy Policy.values Policy.scores",
            "algorithms.base": "Algorithm.action_values Algorithm.scores",
        },
    ),
    "regression loss": Definition(
        "854f40700a80",
        _VALUES
        | {
            "tandem.learner": "Learner.objective",
            "algorithms.base": "Algorithm.action_values",
            "algorithms.outputs": "Outputs.q Outputs.online",
            "algorithms.rules": "TemporalDifference.losses MonteCarlo.losses",
            "replay.batch": "Batch.target Batch.scaled Batch.unscaled Batch.total",
        },
    ),
    "empty after_update": Definition("a5fd162ca02b", {"algorithms.base": "Algorithm.after_update"}),
    "quantile loss": Definition("525597c756f5", {"losses.fused_quantile": "quantile_loss"}),
    "adam": Definition("b8dfac3640fd", {"optim.adam": "Adam.plain_step"}),
    "compiled loop": Definition("dfc74dd5357b", _LOOP),
    "rmsprop": Definition("9a21713a28a8", {"optim.rmsprop": "RMSProp.plain_step"}),
    "lstm": Definition("ccd79229963d", {"networks.lstm": "plain_unroll"}),
}


@cache
def stands_in(kernel: str) -> bool:
    """Whether `kernel` may run in place of its definition. Training clears this cache when it starts."""
    if fingerprint(kernel) == DEFINITIONS[kernel].fingerprint:
        return True
    warn_once(
        f"The Python code for the {kernel} has been edited. It runs in place of its kernel, which is slower."
    )
    return False


def fingerprint(kernel: str) -> str:
    parts = (_source_digest(each) if isinstance(each, CodeType) else each for each in defining_code(kernel))
    return hashlib.sha256(" ".join(sorted(parts)).encode()).hexdigest()[:12]


def defining_code(kernel: str) -> set[CodeType | str]:
    """The code of the definition's functions as they are loaded now, and its constants as text."""
    found: set[CodeType | str] = set()
    for module, members in DEFINITIONS[kernel].members.items():
        for member in members.split():
            _collect(resolve_name(f"tandemrl.{module}:{member}"), found)
    return found


def _collect(member: Any, found: set[CodeType | str]) -> None:
    function = inspect.unwrap(getattr(member, "fget", member))
    if not isinstance(function, FunctionType):
        found.add(repr(function))
        return
    if function.__code__ in found:
        return
    found.add(function.__code__)
    names, scope = set(_names(function.__code__)), function.__globals__
    modules = (scope[name] for name in names if isinstance(scope.get(name), ModuleType))
    for space in (scope, *(vars(module) for module in modules if not _is_library(module.__name__))):
        for name in names & space.keys():
            value = space[name]
            if isinstance(value, int | float):
                found.add(f"{name}={value}")
            elif isinstance(value, FunctionType) and not _is_library(value.__module__):
                _collect(value, found)


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in ("torch", "numpy", *sys.stdlib_module_names)


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


@cache
def _source_digest(code: CodeType) -> str:
    try:
        return digest(ast.parse(textwrap.dedent(inspect.getsource(code))))
    except (OSError, SyntaxError):  # A function that was typed at a prompt, or a lambda within a line.
        return "unknown"
