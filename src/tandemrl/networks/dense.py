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
    def backward(ctx: Any, *d_outputs: Tensor) -> tuple[Tensor | None, ...]:
        return tuple(_gradients(d_outputs[0], ctx.inputs, ctx.parameters, ctx.needs_input_grad))


def _activations(x: Tensor, parameters: Sequence[Tensor]) -> list[Tensor]:
    """Each layer's input, then the output."""
    values = []
    for index in range(0, len(parameters), 2):
        weight, bias = parameters[index : index + 2]
        hidden = index + 2 < len(parameters)
        values.append(x := x if x.dtype == weight.dtype else x.to(weight.dtype))
        rows, inputs = x.shape
        large = suits_onednn(rows, weight)
        if large and hidden and rows > 32:
            x = onednn(x, weight, bias, relu=True)
            continue
        if large:
            x = product(weight, x).mT.contiguous().add_(bias)  # oneDNN repacks its second operand.
        elif not hidden and inputs >= 512 and weight.shape[0] < rows:
            x = torch.addmm(bias.unsqueeze(-1), weight, x.mT).mT  # Faster for a few outputs of many inputs.
        else:
            x = torch.nn.functional.linear(x, weight, bias)
        if hidden:
            x.relu_()
    return [*values, x]


def _gradients(
    gradient: Tensor, inputs: Sequence[Tensor], parameters: Sequence[Tensor], needed: Sequence[bool]
) -> list[Tensor | None]:
    """From the output's `gradient`, those `needed` of the first input's and the parameters'."""
    results: list[Tensor | None] = [None] * len(needed)
    for layer in reversed(range(len(inputs))):
        x, (weight, bias) = inputs[layer], parameters[2 * layer : 2 * layer + 2]
        gradient = gradient if gradient.dtype == weight.dtype else gradient.to(weight.dtype)
        if needed[2 * layer + 1]:
            # With few inputs, the transposed product is several times faster.
            d_weight = (x.mT @ gradient).mT if x.shape[1] < 16 else product(gradient.mT, x.mT)
            results[2 * layer + 1 : 2 * layer + 3] = d_weight, gradient.sum(0).sum_to_size(bias.shape)
        if not any(needed[: 2 * layer + 1]):
            break
        gradient = product(gradient, weight.mT)
        if layer:
            gradient = torch.ops.aten.threshold_backward.default(gradient, x, 0)
        else:
            results[0] = gradient
    return results


def product(a: Tensor, b: Tensor) -> Tensor:
    """`a @ b.mT`."""
    return onednn(a, b) if suits_onednn(a.shape[0], b) else a @ b.mT


def onednn(x: Tensor, weight: Tensor, bias: Tensor | None = None, *, relu: bool = False) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "relu" if relu else "none", [], "")


def suits_onednn(rows: int, weight: Tensor) -> bool:
    if rows * weight.numel() < _ONEDNN_WORK or not (weight.is_cpu and _HAS_ONEDNN):
        return False
    return weight.dtype == torch.float32 or torch.ops.mkldnn._is_mkldnn_bf16_supported()
