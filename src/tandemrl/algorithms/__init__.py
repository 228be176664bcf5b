"""Learning rules: what each needs from a batch, from its own networks and from the active learner's."""

from tandemrl.algorithms.base import Algorithm
from tandemrl.algorithms.categorical import C51, HLGauss
from tandemrl.algorithms.dr3 import DR3
from tandemrl.algorithms.iql import IQL
from tandemrl.algorithms.outputs import Outputs
from tandemrl.algorithms.regularisers import LayerNorm, Resets, WeightDecay
from tandemrl.algorithms.remedies import BCQ, CQL, REM, Munchausen
from tandemrl.algorithms.rules import DQN, QRDQN, Distillation, MonteCarlo, Sarsa

__all__ = [
    "BCQ",
    "C51",
    "CQL",
    "DQN",
    "DR3",
    "IQL",
    "QRDQN",
    "REM",
    "Algorithm",
    "Distillation",
    "HLGauss",
    "LayerNorm",
    "MonteCarlo",
    "Munchausen",
    "Outputs",
    "Resets",
    "Sarsa",
    "WeightDecay",
]
