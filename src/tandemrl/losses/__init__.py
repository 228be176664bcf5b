"""Pure functions of tensors. Shapes are given for a batch [B]; stacked seeds add a first dimension."""

from tandemrl.losses.quantile import quantile_loss
from tandemrl.losses.selection import pick, pick_distribution
from tandemrl.losses.sorted_quantile import sorted_quantile_loss
from tandemrl.losses.value import distillation_loss, monte_carlo_loss, td_loss

__all__ = [
    "distillation_loss",
    "monte_carlo_loss",
    "pick",
    "pick_distribution",
    "quantile_loss",
    "sorted_quantile_loss",
    "td_loss",
]
