from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from tandemrl.networks.dense import dense
from tandemrl.networks.layers import Layer

# Smaller layers gain nothing from bfloat16, and a vector observation would lose digits in it.
_MIXED_PRECISION_INPUTS = 128
# In elements. Every parameter starts on a multiple of this in the flat tensor, so that vector
# instructions treat it the same way wherever that tensor lies.
_ALIGNMENT = 64


class QNetwork(nn.Module):
    """Maps encoded observations to [B, A] action values, or to [B, A, N] quantiles.

    Args:
        torso: Layers applied first, each with its own activation.
        head: Dense layers with ReLU between them; the last gives the outputs.
    """

    def __init__(self, torso: Sequence[Layer], head: Sequence[Layer], *, outputs_per_action: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList([*torso, *head])
        self.torso, self.head = tuple(torso), tuple(head)
        self.outputs_per_action = outputs_per_action
        self.shapes = [parameter.shape for parameter in self.parameters()]
        self.offsets = [0]
        for shape in self.shapes:
            self.offsets.append(self.offsets[-1] - (-shape.numel() // _ALIGNMENT) * _ALIGNMENT)
        self.dense_parameters = list(self.parameters())[2 * len(torso) :]

    def forward(self, inputs: Tensor) -> Tensor:
        if self.torso:
            inputs = inputs.to(self.torso[0].weight.dtype)
            for layer in self.torso:
                inputs = layer.forward(inputs)
            inputs = inputs.flatten(1)
        return self.by_action(dense(inputs, self.dense_parameters))

    def by_action(self, outputs: Tensor) -> Tensor:
        each = self.outputs_per_action
        return outputs if each == 1 else outputs.unflatten(-1, (-1, each))

    def q_values(self, outputs: Tensor) -> Tensor:
        return outputs if self.outputs_per_action == 1 else outputs.mean(-1)

    def views(self, flat: Tensor) -> Iterator[Tensor]:
        """The parts of `flat` [..., size] that correspond to each parameter, in order."""
        for shape, offset in zip(self.shapes, self.offsets, strict=False):
            yield flat[..., offset : offset + shape.numel()].view(*flat.shape[:-1], *shape)

    @torch.no_grad()
    def flatten(self) -> Tensor:
        """A copy of all parameters as one tensor."""
        flat = torch.zeros(self.offsets[-1])
        for view, parameter in zip(self.views(flat), self.parameters(), strict=True):
            view.copy_(parameter)
        return flat

    def dense_layout(self) -> np.ndarray:
        """A network of dense layers alone, as `tandemrl.kernels.dense` describes it."""
        starts = zip(self.offsets[::2], self.offsets[1::2], self.shapes[::2], strict=False)
        return np.array([(weight, bias, inputs, outputs) for weight, bias, (outputs, inputs) in starts])

    @property
    def halvable_layers(self) -> list[Layer]:
        """Those that mixed precision computes in bfloat16."""
        return [*self.torso, *(x for x in self.head[:-1] if x.weight.shape[-1] >= _MIXED_PRECISION_INPUTS)]

    def bind(self, flat: Tensor, *, fixed_layers: int, halved: Tensor | None = None) -> None:
        """Make the parameters views of `flat` or, where that pays, of `halved`, its copy in bfloat16.

        The first `fixed_layers` take no gradient.
        """
        self.flat, self.fixed_layers = flat, fixed_layers
        full, half = list(self.views(flat)), list(self.views(flat if halved is None else halved))
        for index, layer in enumerate((*self.torso, *self.head)):
            views = (half if layer in self.halvable_layers else full)[2 * index : 2 * index + 2]
            layer.weight, layer.bias = (nn.Parameter(view, index >= fixed_layers) for view in views)
        self.dense_parameters = list(self.parameters())[2 * len(self.torso) :]
