"""Observers of a run."""

from tandemrl.callbacks.base import Callback
from tandemrl.callbacks.csv_logger import CSVLogger
from tandemrl.callbacks.progress import ProgressBar
from tandemrl.callbacks.tensorboard_logger import TensorBoardLogger

__all__ = ["CSVLogger", "Callback", "ProgressBar", "TensorBoardLogger"]
