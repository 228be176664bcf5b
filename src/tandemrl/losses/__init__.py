"""Pure functions of tensors. Shapes are given for a batch [B]; stacked seeds add a first dimension."""

from tandemrl.losses.fused_quantile import fused_quantile_loss
from tandemrl.losses.quantile import quantile_loss
from tandemrl.losses.rescaling import rescale, unscale
from tandemrl.losses.selection import pick, pick_distribution
from tandemrl.losses.value import conservative_penalty, distillation_loss, imitation_loss, regression_loss

__all__ = [
    "conservative_penalty",
    "distillation_loss",
    "fused_quantile_loss",
    "imitation_loss",
    "pick",
    "pick_distribution",
    "quantile_loss",
    "regression_loss",
    "rescale",
    "unscale",
]
