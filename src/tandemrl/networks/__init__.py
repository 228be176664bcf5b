"""Q-networks: a convolutional torso, if any, then dense layers."""

from tandemrl.networks.architectures import MLP, Architecture, MinAtar2D, MinAtar3D, Nature, default_for
from tandemrl.networks.network import QNetwork

__all__ = ["MLP", "Architecture", "MinAtar2D", "MinAtar3D", "Nature", "QNetwork", "default_for"]
