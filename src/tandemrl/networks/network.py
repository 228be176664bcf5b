from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from tandemrl.networks.dense import dense, plain_dense
from tandemrl.networks.layers import Layer, Part
from tandemrl.networks.readout import Readout

# In elements. Every parameter starts on a multiple of this in the flat tensor, so that vector
# instructions treat it the same way wherever that tensor lies.
_ALIGNMENT = 64


class QNetwork(nn.Module):
    """Maps encoded observations to [B, A] action values, or to [B, A, N] quantiles.

    Args:
        torso: Layers applied first, each with its own activation.
        head: Dense layers with ReLU between them; the last gives the outputs.
        streams: The last hidden layer is two: one for the advantages, one for the state's value.
    """

    # The numbers that it carries from one step of an episode to the next.
    memory_size = 0

    def __init__(
        self, torso: Sequence[Part], head: Sequence[Layer], readout: Readout, *, streams: bool = False
    ) -> None:
        super().__init__()
        self.layers = nn.ModuleList([*torso, *head])
        self.torso, self.head, self.readout, self.streams = tuple(torso), tuple(head), readout, streams
        self.shapes = [tensor.shape for tensor in self._tensors()]
        self.offsets = [0]
        for shape in self.shapes:
            self.offsets.append(self.offsets[-1] - (-shape.numel() // _ALIGNMENT) * _ALIGNMENT)
        # For each layer, then for the end, how many learned tensors come before it.
        self.starts = [0, *np.cumsum([len(layer.learned()) for layer in (*torso, *head)]).tolist()]
        self.dense_parameters = [tensor for layer in head for tensor in layer.learned()]

    def forward(self, inputs: Tensor) -> Tensor:
        return self.readout.values(self.outputs(inputs))

    def outputs(self, inputs: Tensor) -> Tensor:
        """The last layer's, which `readout` interprets."""
        return self._finish(self.torso, inputs)

    def _finish(self, layers: Sequence[Part], x: Tensor) -> Tensor:
        for layer in layers:
            x = layer.forward(x)
        return dense(x.flatten(1) if layers else x, self.dense_parameters)

    def hidden(self, inputs: Tensor) -> list[Tensor]:
        """Each hidden layer's activations, as [B, places, units]. A convolution's units are its filters."""
        x, found = inputs, []
        for layer in (*self.torso, *self.head[:-1]):
            x = plain_dense(x.flatten(1), layer.learned()).relu() if layer in self.head else layer.forward(x)
            found.append(x.reshape(len(x), -1, len(layer.learned()[0])))
        return found

    def learned(self) -> list[Tensor]:
        return [tensor for layer in (*self.torso, *self.head) for tensor in layer.learned()]

    def _tensors(self) -> list[Tensor]:
        return [tensor for layer in (*self.torso, *self.head) for tensor in (*layer.learned(), *layer.held())]

    def views(self, flat: Tensor) -> Iterator[Tensor]:
        """The parts of `flat` [..., size] that correspond to each parameter, in order."""
        for shape, offset in zip(self.shapes, self.offsets, strict=False):
            yield flat[..., offset : offset + shape.numel()].view((*flat.shape[:-1], *shape))

    def offset(self, layer: int) -> int:
        """Where that layer starts in the flat tensor, or where the last one ends."""
        return self.offsets[self.starts[layer] if layer < len(self.layers) else -1]

    @torch.no_grad()
    def flatten(self) -> Tensor:
        """A copy of all parameters as one tensor."""
        flat = torch.zeros(self.offsets[-1])
        for view, parameter in zip(self.views(flat), self._tensors(), strict=True):
            view.copy_(parameter)
        return flat

    def dense_layout(self) -> np.ndarray:
        """A network of dense layers alone, as `tandemrl.kernels.dense` describes it."""
        starts = zip(self.offsets[::2], self.offsets[1::2], self.shapes[::2], strict=False)
        return np.array([(weight, bias, inputs, outputs) for weight, bias, (outputs, inputs) in starts])

    @property
    def bf16_layers(self) -> list[Part]:
        """Those that mixed precision computes in bfloat16."""
        return [layer for layer in (*self.torso, *self.head[:-1]) if layer.suits_bf16]

    def bind(self, flat: Tensor, *, fixed_layers: int, bf16: Tensor | None = None) -> None:
        """Make the parameters views of `flat` or, where that pays, of `bf16`, its copy in bfloat16.

        The first `fixed_layers` take no gradient.
        """
        self.flat, self.fixed_layers = flat, fixed_layers
        suits_bf16 = [] if bf16 is None else self.bf16_layers
        full, half = list(self.views(flat)), list(self.views(flat if bf16 is None else bf16))
        for index, layer in enumerate((*self.torso, *self.head)):
            views = (half if layer in suits_bf16 else full)[self.starts[index] :]
            layer.bind(iter(views), learns=index >= fixed_layers)
        self.dense_parameters = [tensor for layer in self.head for tensor in layer.learned()]
