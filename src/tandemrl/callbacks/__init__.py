"""Observers of a run."""

from tandemrl.callbacks.base import Callback
from tandemrl.callbacks.csv_logger import CSVLogger
from tandemrl.callbacks.probes import (
    ActionGap,
    DormantUnits,
    FeatureRank,
    GreedyInData,
    PolicyChurn,
    Probe,
    Visited,
)
from tandemrl.callbacks.progress import ProgressBar
from tandemrl.callbacks.tensorboard_logger import TensorBoardLogger
from tandemrl.callbacks.view import View

__all__ = [
    "ActionGap",
    "CSVLogger",
    "Callback",
    "DormantUnits",
    "FeatureRank",
    "GreedyInData",
    "PolicyChurn",
    "Probe",
    "ProgressBar",
    "TensorBoardLogger",
    "View",
    "Visited",
]
