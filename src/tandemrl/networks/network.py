from collections.abc import Callable, Iterator, Sequence
from typing import cast

import torch
from torch import Tensor, nn

from tandemrl.networks.dense import dense
from tandemrl.networks.layers import Layer

# Smaller layers gain nothing from bfloat16, and a vector observation would lose digits in it.
_MIXED_PRECISION_INPUTS = 128
# In elements. Every parameter starts on a multiple of this in the flat tensor, so that vector
# instructions treat it the same way wherever that tensor lies.
_ALIGNMENT = 64


def unchanged(images: Tensor) -> Tensor:
    return images


class QNetwork(nn.Module):
    """Maps prepared observations to [B, A] action values, or to [B, A, N] quantiles.

    Args:
        torso: Layers applied first, each with its own activation.
        head: Dense layers with ReLU between them; the last gives the outputs.
        prepare: A parameter-free first step, which `forward` expects to have been applied.
    """

    def __init__(
        self,
        torso: Sequence[Layer],
        head: Sequence[Layer],
        *,
        outputs_per_action: int,
        prepare: Callable[[Tensor], Tensor] = unchanged,
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList([*torso, *head])
        self.torso, self.head = tuple(torso), tuple(head)
        self.prepare, self.outputs_per_action = prepare, outputs_per_action
        self.mixed_precision = False
        self.shapes = [parameter.shape for parameter in self.parameters()]
        self.offsets = [0]
        for shape in self.shapes:
            self.offsets.append(self.offsets[-1] - (-shape.numel() // _ALIGNMENT) * _ALIGNMENT)
        self.dense_parameters = list(self.parameters())[2 * len(torso) :]

    def forward(self, inputs: Tensor) -> Tensor:
        parameters: list[Tensor] = list(self.dense_parameters)
        if self.mixed_precision:
            inputs = inputs.bfloat16() if self.torso else inputs
            for index in range(0, len(parameters) - 2, 2):
                if parameters[index].shape[-1] >= _MIXED_PRECISION_INPUTS:
                    parameters[index : index + 2] = [p.bfloat16() for p in parameters[index : index + 2]]
        for layer in self.torso:
            inputs = layer.forward(inputs)
        outputs = dense(inputs.flatten(1) if self.torso else inputs, parameters)
        return (
            outputs if self.outputs_per_action == 1 else outputs.unflatten(-1, (-1, self.outputs_per_action))
        )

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

    def bind(self, flat: Tensor, *, fixed_layers: int) -> None:
        """Make the parameters views of `flat`. The first `fixed_layers` take no gradient."""
        views = self.views(flat)
        for index, layer in enumerate(cast(Sequence[Layer], self.layers)):
            layer.weight = nn.Parameter(next(views), requires_grad=index >= fixed_layers)
            layer.bias = nn.Parameter(next(views), requires_grad=index >= fixed_layers)
        self.dense_parameters = list(self.parameters())[2 * len(self.torso) :]
