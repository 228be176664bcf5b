"""Q-networks: a convolutional torso, if any, then dense layers, and in R2D2's an LSTM."""

from tandemrl.networks.architectures import (
    MLP,
    R2D2,
    Architecture,
    Auto,
    Blueprint,
    MinAtar2D,
    MinAtar3D,
    Nature,
    default_for,
)
from tandemrl.networks.external import TorchNetwork
from tandemrl.networks.network import QNetwork

__all__ = [
    "MLP",
    "R2D2",
    "Architecture",
    "Auto",
    "Blueprint",
    "MinAtar2D",
    "MinAtar3D",
    "Nature",
    "QNetwork",
    "TorchNetwork",
    "default_for",
]
