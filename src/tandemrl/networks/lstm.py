"""An LSTM over time that forgets at an episode's start: the plain definition, and the CPU's equivalent."""

from typing import Any

import torch
from torch import Tensor, nn

from tandemrl.kernels import lstm
from tandemrl.kernels.definitions import stands_in
from tandemrl.networks.layers import Dense
from tandemrl.networks.products import product


class LSTM(Dense):
    def __init__(self, inputs: int, units: int) -> None:
        super().__init__(inputs, 4 * units)
        self.units = units
        self.recurrent = nn.Parameter(torch.empty(4 * units, units))

    @property
    def suits_bf16(self) -> bool:
        return False

    @torch.no_grad()
    def xavier(self, generator: torch.Generator) -> None:
        """The forget gate starts mostly open."""
        super().xavier(generator)
        nn.init.xavier_uniform_(self.recurrent, generator=generator)
        self.bias[self.units : 2 * self.units] = 1

    def forward(self, inputs: Tensor, keep: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:  # type: ignore[override]
        """From `inputs` [T * B, features] and `state` [B, 2 * units], the outputs and the last state.

        `keep` [T, B] is 0 where an episode starts, else 1.
        """
        gates = self._sums(inputs).unflatten(0, keep.shape)
        unroll = _Unroll.apply if inputs.is_cpu and stands_in("lstm") else plain_unroll
        outputs, state = unroll(gates, self.recurrent, keep, state)
        return outputs.flatten(0, 1), state


def plain_unroll(gates: Tensor, recurrent: Tensor, keep: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
    (hidden, cell), outputs = state.chunk(2, -1), []
    for from_inputs, kept in zip(gates.unbind(), keep.unsqueeze(-1).unbind(), strict=True):
        i, f, g, o = torch.addmm(from_inputs, hidden * kept, recurrent.mT).chunk(4, -1)
        cell = f.sigmoid() * cell * kept + i.sigmoid() * g.tanh()
        outputs.append(hidden := o.sigmoid() * cell.tanh())
    return torch.stack(outputs), torch.cat([hidden, cell], -1).detach()


class _Unroll(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gates: Tensor, recurrent: Tensor, keep: Tensor, state: Tensor) -> Any:
        (length, rows), units = keep.shape, recurrent.shape[1]
        gates, keep = (
            gates.clone(memory_format=torch.contiguous_format),
            torch.cat([keep, torch.ones(1, rows)]),
        )
        outputs, states = torch.empty(length, rows, units), torch.empty(2, length + 1, rows, units)
        states[:, 0] = (state * keep[0, :, None]).view(rows, 2, units).transpose(0, 1)
        carried, cells = states.unbind()
        arrays = [each.numpy() for each in (gates, keep, cells, outputs, carried)]
        transposed = recurrent.mT.contiguous() if length > 1 else recurrent.mT
        for time, (own, hidden) in enumerate(zip(gates.unbind(), carried.unbind(), strict=False)):
            own.addmm_(hidden, transposed)
            lstm.forward(time, *arrays)
        ctx.kept = gates, keep, cells, carried, recurrent
        ctx.mark_non_differentiable(last := torch.cat([carried[-1], cells[-1]], -1))
        return outputs, last

    @staticmethod
    def backward(ctx: Any, *d_results: Tensor) -> tuple[Tensor | None, ...]:
        gates, keep, cells, carried, recurrent = ctx.kept
        d_gates, d_state = torch.empty_like(gates), torch.zeros(2, *cells.shape[1:])
        arrays = [each.numpy() for each in (gates, keep, cells, d_results[0].contiguous(), d_state, d_gates)]
        d_hidden = d_state[0]
        for time, own in reversed(list(enumerate(d_gates.unbind()))):
            lstm.backward(time, *arrays)
            torch.mm(own, recurrent, out=d_hidden)
        return d_gates, product(d_gates.flatten(0, 1).mT, carried[:-1].flatten(0, 1).mT), None, None
