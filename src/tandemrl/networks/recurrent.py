"""A Q-network with memory (Kapturowski et al., 2019)."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from tandemrl.networks.layers import Part
from tandemrl.networks.lstm import LSTM
from tandemrl.networks.network import QNetwork
from tandemrl.networks.readout import Readout

# A memory ends in the cue from the last step: 1 + its action, and its reward. A new episode's is all zero.
CUE = 2


class RecurrentNetwork(QNetwork):
    """The LSTM among the `layers` is also fed the last action, one-hot, and the last reward."""

    def __init__(self, layers: Sequence[Part], readout: Readout, **options: Any) -> None:
        super().__init__(layers, readout, **options)
        self._at, core = next((at, layer) for at, layer in enumerate(layers) if isinstance(layer, LSTM))
        self.memory_size = 2 * core.units + CUE

    def outputs(self, inputs: Tensor) -> Tensor:
        """As if each observation were an episode's first."""
        return self.step(inputs, inputs.new_zeros(len(inputs), self.memory_size))[0]

    def step(self, inputs: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs for [B, ...] observations, and the memory that follows, less its cue."""
        state, cues = memory.split([self.memory_size - CUE, CUE], -1)
        x, state = self._remember(inputs[None], cues[None], memory.new_ones(1, len(memory)), state)
        return _through(self.parts[self._at + 1 :], x), state

    def unroll(self, inputs: Tensor, cues: Tensor, keep: Tensor, memory: Tensor, *, burn_in: int) -> Tensor:
        """The outputs [(T - burn_in) * B, ...] for `inputs` [T, B, ...]. The burn-in takes no gradient.

        Args:
            cues: [T - 1, B, CUE] from each step but the last.
            keep: [T, B] 0 where an episode starts, else 1.
            memory: [B, memory_size] from before the first step.
        """
        state, first = memory.split([self.memory_size - CUE, CUE], -1)
        cues = torch.cat([first[None], cues]) * keep.unsqueeze(-1)
        if burn_in:
            with torch.no_grad():
                _, state = self._remember(inputs[:burn_in], cues[:burn_in], keep[:burn_in], state)
        x, _ = self._remember(inputs[burn_in:], cues[burn_in:], keep[burn_in:], state)
        return _through(self.parts[self._at + 1 :], x)

    def _remember(self, inputs: Tensor, cues: Tensor, keep: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        x = _through(self.parts[: self._at], inputs.flatten(0, 1))
        action, reward = cues.flatten(0, 1).split(1, -1)
        taken = action == torch.arange(1, self.readout.actions + 1, device=action.device)
        features = torch.cat([x.flatten(1).float(), taken.float(), reward], -1)
        return self.parts[self._at](features, keep, state)


def _through(layers: Sequence[Part], x: Tensor) -> Tensor:
    for layer in layers:
        x = layer(x)
    return x
