"""DQN with one of the learner's settings changed, so that a sweep can rank that change among the remedies."""

from typing import Any

from tandemrl.algorithms.rules import DQN
from tandemrl.settings import Count, Size, Whole


class LayerNorm(DQN):
    """DQN on a network with layer normalisation (Ba et al., 2016)."""

    pure = True

    @property
    def implied_settings(self) -> dict[str, Any]:
        return {"network.layer_norm": True}


class WeightDecay(DQN):
    """DQN with decoupled weight decay (Loshchilov and Hutter, 2019)."""

    strength: Size = 0.1

    pure = True

    @property
    def implied_settings(self) -> dict[str, Any]:
        return {"optimizer.weight_decay": self.strength}


class Resets(DQN):
    """DQN whose last `layers` (0: all) start afresh every `period` steps (Nikishin et al., 2022)."""

    period: Count = 50_000
    layers: Whole = 0

    ignores = ("reset_period", "reset_layers")
    pure = True

    @property
    def implied_settings(self) -> dict[str, Any]:
        return {"agent.reset_period": self.period, "agent.reset_layers": self.layers}
