"""R2D2's value rescaling (Pohlen et al., 2018), which does without clipped rewards."""

from torch import Tensor

_EPSILON = 1e-3


def rescale(x: Tensor) -> Tensor:
    """`sign(x) * (sqrt(|x| + 1) - 1) + eps * x`, in a form that does not cancel."""
    return x / ((x.abs() + 1).sqrt() + 1) + _EPSILON * x


def unscale(y: Tensor) -> Tensor:
    """The inverse, likewise: `sqrt(|x| + 1) - 1` is the root of `eps r^2 + (1 + 2 eps) r = |y|`."""
    linear = 1 + 2 * _EPSILON
    root = 2 * y / (linear + (linear**2 + 4 * _EPSILON * y.abs()).sqrt())
    return root * (root.abs() + 2)
