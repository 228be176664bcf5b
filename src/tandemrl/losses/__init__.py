"""Pure functions of tensors. Shapes are given for a batch [B]; stacked seeds add a first dimension."""

from tandemrl.losses.fused_quantile import fused_quantile_loss
from tandemrl.losses.quantile import quantile_loss
from tandemrl.losses.selection import pick, pick_distribution
from tandemrl.losses.value import distillation_loss, monte_carlo_loss, td_loss

__all__ = [
    "distillation_loss",
    "fused_quantile_loss",
    "monte_carlo_loss",
    "pick",
    "pick_distribution",
    "quantile_loss",
    "td_loss",
]
