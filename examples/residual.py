"""A network: any module that is made from the observation's shape and the number of outputs."""

import math

from torch import nn


class Residual(nn.Module):
    def __init__(self, shape, outputs, width=64, depth=2):
        super().__init__()
        self.first = nn.Linear(math.prod(shape), width)
        self.blocks = nn.ModuleList(nn.Linear(width, width) for _ in range(depth))
        self.last = nn.Linear(width, outputs)

    def forward(self, observations):
        x = self.first(observations.flatten(1)).relu()
        for block in self.blocks:
            x = x + block(x).relu()
        return self.last(x)
