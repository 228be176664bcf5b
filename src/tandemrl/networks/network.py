"""A Q-network, and how its parameters lie in one flat tensor."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import accumulate

import torch
from torch import Tensor, nn

from tandemrl.networks.layers import Part
from tandemrl.networks.readout import Readout

# In elements. Every parameter starts on a multiple of this in the flat tensor, so that vector
# instructions treat it the same way wherever that tensor lies.
_ALIGNMENT = 64


class QNetwork(nn.Module):
    """Maps encoded observations to [B, A] action values, or to [B, A, N] outputs for each action.

    Args:
        layers: Applied in order. The last gives the outputs.
        streams: The last hidden layer is two: one for the advantages, one for the state's value.
        head_layers: If given, the extra heads come from these, which share nothing with `layers`.
    """

    # The numbers that it carries from one step of an episode to the next.
    memory_size = 0
    # False for the user's module, which counts as one piece.
    has_layers = True

    def __init__(
        self,
        layers: Sequence[Part],
        readout: Readout,
        *,
        streams: bool = False,
        head_layers: Sequence[Part] = (),
    ) -> None:
        super().__init__()
        self.layers, self.head_layers = nn.Sequential(*layers), nn.Sequential(*head_layers)
        self.parts, self.readout, self.streams = (*layers, *head_layers), readout, streams
        self.shapes = [tensor.shape for tensor in self._stored()]
        self.offsets = [0, *accumulate(-(-shape.numel() // _ALIGNMENT) * _ALIGNMENT for shape in self.shapes)]
        # For each part, then for the end, how many learned tensors come before it.
        self.starts = [0, *accumulate(len(part.learned()) for part in self.parts)]

    def forward(self, inputs: Tensor) -> Tensor:
        return self.readout.values(self.outputs(inputs))

    def outputs(self, inputs: Tensor) -> Tensor:
        """The last layer's, which `readout` interprets."""
        if self.head_layers:
            heads = self.head_layers(inputs)
            return torch.cat([self.layers(inputs), heads], -1)
        return self.layers(inputs)

    def hidden(self, inputs: Tensor) -> list[Tensor]:
        """Each hidden layer's activations, as [B, places, units]. A convolution's units are its filters."""
        x, found = inputs, []
        for layer in self.parts[: len(self.layers) - 1]:
            x = layer(x)
            found.append(x.reshape(len(x), -1, len(layer.learned()[0])))
        return found

    @contextmanager
    def watching(self) -> Iterator[list[tuple[nn.Module, Tensor]]]:
        """A list that gets each dense or convolutional layer that runs meanwhile, with its input."""
        seen: list[tuple[nn.Module, Tensor]] = []
        with ExitStack() as hooks:
            for layer in self.layers.modules():
                if isinstance(layer, nn.Linear | nn.Conv2d):
                    hook = layer.register_forward_pre_hook(lambda it, given: seen.append((it, given[0])))
                    hooks.enter_context(hook)
            yield seen

    def separate_streams(self, gradients: Sequence[Tensor]) -> None:
        """Given the gradient of each learned tensor from some layer on, keep the duelling streams apart."""
        last_weight = self.starts[len(self.layers) - 1] - self.starts[-1]
        if self.streams and -last_weight <= len(gradients):
            self.readout.separate_streams(gradients[last_weight])

    def _stored(self) -> list[Tensor]:
        return [part.as_stored(tensor) for part in self.parts for tensor in (*part.learned(), *part.held())]

    def views(self, flat: Tensor) -> Iterator[Tensor]:
        """The parts of `flat` [..., size] that correspond to each parameter, in order, channels last."""
        for shape, offset in zip(self.shapes, self.offsets, strict=False):
            yield flat[..., offset : offset + shape.numel()].view((*flat.shape[:-1], *shape))

    def offset(self, layer: int) -> int:
        """Where that layer starts in the flat tensor, or where the last one ends."""
        return self.offsets[self.starts[layer] if layer < len(self.parts) else -1]

    @torch.no_grad()
    def flatten(self) -> Tensor:
        """A copy of all parameters as one tensor."""
        flat = torch.zeros(self.offsets[-1])
        for view, parameter in zip(self.views(flat), self._stored(), strict=True):
            view.copy_(parameter)
        return flat

    def bind(self, flat: Tensor, *, fixed_layers: int | None = None, bf16: Tensor | None = None) -> None:
        """Make the parameters views of `flat` or, where that pays, of `bf16`, its copy in bfloat16.

        The first `fixed_layers` take no gradient. None: no layer does.
        """
        self.flat, self.fixed_layers = flat, len(self.parts) if fixed_layers is None else fixed_layers
        full, half = list(self.views(flat)), list(self.views(flat if bf16 is None else bf16))
        for index, part in enumerate(self.parts):
            views = (half if part.suits_bf16 else full)[self.starts[index] :]
            part.bind(iter(views), learns=index >= self.fixed_layers)
