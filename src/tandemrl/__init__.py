"""Tandem RL: an active and a passive agent that learn from the same batches."""

from importlib import import_module
from typing import Any

# Imported on first use, so that the command answers `--help` and typos without loading torch.
_MODULES = {
    "ActivePassivePair": "tandem.pair",
    "Callback": "callbacks",
    "CollectorSettings": "settings",
    "ConfigError": "errors",
    "DaskSettings": "settings",
    "DivergenceError": "errors",
    "Epsilon": "settings",
    "LearnerSpec": "tandem.learner_spec",
    "Passive": "tandem.passive",
    "ReplaySettings": "settings",
    "Schedule": "tandem.schedule",
    "Trainer": "trainer",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name == "analysis":
        return import_module("tandemrl.analysis")
    if name not in _MODULES:
        raise AttributeError(f"module 'tandemrl' has no attribute {name!r}")
    return getattr(import_module(f"tandemrl.{_MODULES[name]}"), name)
