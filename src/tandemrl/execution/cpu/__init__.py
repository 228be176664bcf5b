"""How a learner's forward and backward passes are computed. All ways agree, to rounding."""

from tandemrl.execution.cpu.passes import FusedPasses, NarrowPasses, VolumePasses
from tandemrl.execution.cpu.wide import WidePasses
from tandemrl.networks import QNetwork
from tandemrl.networks.passes import Passes

__all__ = ["FusedPasses", "NarrowPasses", "Passes", "VolumePasses", "WidePasses", "fastest"]

# From this size on, bfloat16 beats the float32 kernels.
_WEIGHTS_FOR_BFLOAT16 = 2_000_000


def fastest(network: QNetwork, *, mixed_precision: bool) -> type[Passes]:
    """By a fixed rule, never by a timing, so that runs are reproducible."""
    if mixed_precision and network.offsets[-1] >= _WEIGHTS_FOR_BFLOAT16:
        return Passes
    kinds = (NarrowPasses, VolumePasses, WidePasses) if network.flat.is_cpu else ()
    return next((kind for kind in kinds if kind.suits(network)), Passes)
