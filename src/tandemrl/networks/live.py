"""ReLU units that are off for a whole batch pass no gradient. In DQN they are many, so a CPU skips them."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

# Few distinct sizes, since oneDNN generates code for each.
_STEP = 32


class Live(NamedTuple):
    """`units` are the live ones, then at least one that is off. `places` finds each unit among them, or else
    that last one, whose gradient is zero too.
    """

    units: Tensor
    places: Tensor


def live_units(activations: Tensor) -> Live | None:
    """For `activations` [B, units] after ReLU. None if too few are off for this to pay."""
    off = activations.amax(0).float().numpy() == 0
    count = (len(off) - int(np.count_nonzero(off))) // _STEP * _STEP + _STEP
    if count > 0.8 * len(off):
        return None
    units, places = off.argsort(kind="stable")[:count], np.full(len(off), count - 1)
    places[units] = np.arange(count)
    return Live(torch.from_numpy(units), torch.from_numpy(places))
