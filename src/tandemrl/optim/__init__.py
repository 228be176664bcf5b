"""Optimizers hold settings; the learner holds their state."""

from tandemrl.optim.adam import Adam
from tandemrl.optim.base import Optimizer
from tandemrl.optim.external import TorchOptimizer
from tandemrl.optim.rmsprop import RMSProp

__all__ = ["Adam", "Optimizer", "RMSProp", "TorchOptimizer"]
