"""Learning rules: what each needs from a batch, from its own networks and from the active learner's."""

from tandemrl.algorithms.base import Algorithm, Outputs
from tandemrl.algorithms.rules import DQN, QRDQN, Distillation, MonteCarlo, Sarsa

__all__ = ["DQN", "QRDQN", "Algorithm", "Distillation", "MonteCarlo", "Outputs", "Sarsa"]
