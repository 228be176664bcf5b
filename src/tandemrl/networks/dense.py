"""A stack of dense layers with ReLU between them: the plain definition, and the tuned equivalent.

Parameters come as (weight, bias, weight, bias, ...). Each layer computes in its weight's type.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

# From this many multiplications, oneDNN beats the default BLAS by more than its call costs.
_ONEDNN_WORK = 2**23
_HAS_ONEDNN = torch.backends.mkldnn.is_available()


def plain_dense(x: Tensor, parameters: Sequence[Tensor]) -> Tensor:
    for index, (weight, bias) in enumerate(zip(parameters[::2], parameters[1::2], strict=True)):
        x = (x.relu() if index else x).to(weight.dtype) @ weight.mT + bias
    return x


def dense(x: Tensor, parameters: Sequence[Tensor]) -> Tensor:
    if torch.compiler.is_compiling():
        return plain_dense(x, parameters)
    if torch.is_grad_enabled():
        return _Dense.apply(x, *parameters)
    return _activations(x, parameters)[-1]


class _Dense(torch.autograd.Function):
    """One autograd node for the whole stack. oneDNN's product has no gradient of its own."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, *parameters: Tensor) -> Tensor:
        *ctx.inputs, output = _activations(x, parameters)
        ctx.parameters = parameters
        return output

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (gradient,) = gradients
        needed = ctx.needs_input_grad
        results: list[Tensor | None] = [None] * len(needed)
        for layer in reversed(range(len(ctx.inputs))):
            x, (weight, bias) = ctx.inputs[layer], ctx.parameters[2 * layer : 2 * layer + 2]
            gradient = gradient.to(weight.dtype)
            if needed[2 * layer + 1]:
                # With few inputs, the transposed product is several times faster.
                narrow = x.shape[-1] < 16
                results[2 * layer + 1] = (
                    _product(x.mT, gradient.mT).mT if narrow else _product(gradient.mT, x.mT)
                )
                results[2 * layer + 2] = gradient.sum(-2).sum_to_size(bias.shape)
            if not any(needed[: 2 * layer + 1]):
                break
            gradient = _product(gradient, weight.mT)
            if layer:
                gradient = torch.ops.aten.threshold_backward.default(gradient, x, 0)
            else:
                results[0] = gradient
        return tuple(results)


def _activations(x: Tensor, parameters: Sequence[Tensor]) -> list[Tensor]:
    """Each layer's input, then the output."""
    values = []
    for index in range(0, len(parameters), 2):
        weight, bias = parameters[index : index + 2]
        hidden = index + 2 < len(parameters)
        values.append(x := x if x.dtype == weight.dtype else x.to(weight.dtype))
        if not _suits_onednn(x, weight) and not hidden and x.shape[1] >= 512 and len(weight) < len(x):
            x = torch.addmm(bias.unsqueeze(-1), weight, x.mT).mT  # Faster for a few outputs of many inputs.
        elif not _suits_onednn(x, weight):
            x = torch.nn.functional.linear(x, weight, bias)
        elif len(x) <= 32 or not hidden:
            x = _product(weight, x).mT.contiguous().add_(bias)  # oneDNN repacks its second operand.
        else:
            x = torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "relu", [], "")
            continue
        if hidden:
            x.relu_()
    return [*values, x]


def _product(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b.mT`."""
    if _suits_onednn(a, b):
        return torch.ops.mkldnn._linear_pointwise.default(a, b, None, "none", [], "")
    return a @ b.mT


def _suits_onednn(a: Tensor, b: Tensor) -> bool:
    return a.shape[0] * b.numel() >= _ONEDNN_WORK and a.is_cpu and _HAS_ONEDNN and _supports(a.dtype)


def _supports(dtype: torch.dtype) -> bool:
    return dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()
