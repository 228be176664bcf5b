"""Environments behind one small interface."""

from tandemrl.envs.atari import Atari
from tandemrl.envs.base import Env, Space
from tandemrl.envs.classic import ClassicControl
from tandemrl.envs.gym import GymEnv
from tandemrl.envs.minatar import MinAtar

__all__ = ["Atari", "ClassicControl", "Env", "GymEnv", "MinAtar", "Space"]
