"""Environments behind one small interface. Importing them does not import torch."""

from tandemrl.envs.atari import Atari
from tandemrl.envs.base import Env, EnvError, Space
from tandemrl.envs.classic import Acrobot, CartPole, ClassicControl, LunarLander, MountainCar
from tandemrl.envs.gym import GymEnv, RegisteredEnv
from tandemrl.envs.minatar import MinAtar

__all__ = [
    "Acrobot",
    "Atari",
    "CartPole",
    "ClassicControl",
    "Env",
    "EnvError",
    "GymEnv",
    "LunarLander",
    "MinAtar",
    "MountainCar",
    "RegisteredEnv",
    "Space",
]
