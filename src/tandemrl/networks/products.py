"""Matrix products through the CPU library that is fastest for their shape."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

# From this many multiplications, oneDNN beats the default BLAS by more than its call costs.
_ONEDNN_WORK = 2**23
# With fewer inputs than the first, or at least the second, a transposed product is several times faster.
_FEW_INPUTS, _MANY_INPUTS = 16, 512


def linear(x: Tensor, weight: Tensor, bias: Tensor, *, relu: bool = False) -> Tensor:
    """`functional.linear` on [rows, inputs], followed by a ReLU if `relu`."""
    (outputs, inputs), with_gradient = weight.shape, torch.is_grad_enabled()
    unusual = (inputs >= _MANY_INPUTS and outputs < len(x)) or (inputs < _FEW_INPUTS and with_gradient)
    if x.is_cpu and (unusual or suits_onednn(len(x), weight)):
        return (_Linear.apply if with_gradient else _by_shape)(x, weight, bias, relu)
    sums = functional.linear(x, weight, bias)
    return sums.relu_() if relu else sums


def _by_shape(x: Tensor, weight: Tensor, bias: Tensor, relu: bool) -> Tensor:
    rows, inputs = x.shape
    if suits_onednn(rows, weight):
        if relu and rows > 32:
            return onednn(x, weight, bias, relu=True)
        sums = onednn(weight, x).mT.contiguous().add_(bias)  # oneDNN repacks its second operand.
    elif not relu and inputs >= _MANY_INPUTS and len(weight) < rows:
        sums = torch.addmm(bias.unsqueeze(-1), weight, x.mT).mT
    else:
        sums = functional.linear(x, weight, bias)
    return sums.relu_() if relu else sums


class _Linear(torch.autograd.Function):
    """oneDNN's product has no gradient of its own."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, relu: bool) -> Tensor:
        outputs = _by_shape(x, weight, bias, relu)
        ctx.save_for_backward(x, weight, outputs if relu else None)
        return outputs

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (gradient,), (x, weight, outputs) = gradients, ctx.saved_tensors
        if outputs is not None:
            gradient = torch.ops.aten.threshold_backward.default(gradient, outputs, 0)
        d_x = product(gradient, weight.mT) if ctx.needs_input_grad[0] else None
        d_weight = (x.mT @ gradient).mT if x.shape[1] < _FEW_INPUTS else product(gradient.mT, x.mT)
        return d_x, d_weight, gradient.sum(0), None


def product(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b.mT`."""
    return onednn(a, b) if suits_onednn(a.shape[0], b) else a @ b.mT


def onednn(x: Tensor, weight: Tensor, bias: Tensor | None = None, *, relu: bool = False) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "relu" if relu else "none", [], "")


def suits_onednn(rows: int, weight: Tensor) -> bool:
    if rows * weight.numel() < _ONEDNN_WORK or not (weight.is_cpu and torch.backends.mkldnn.is_available()):
        return False
    return weight.dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()
