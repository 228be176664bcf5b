"""Wide dense networks on one CPU thread, through products that skip most of the multiplications."""

import numpy as np
import torch
from torch import Tensor

from tandemrl.execution.cpu.factored import THIN, Factored, transposed
from tandemrl.execution.cpu.passes import KernelPasses, is_dense
from tandemrl.kernels import Array, sparse
from tandemrl.replay import Batch


class WidePasses(KernelPasses):
    """With more threads, the plain passes can use them all."""

    name = "wide kernels"
    suits = staticmethod(is_dense)

    def online_on_both(self, batch: Batch) -> dict[str, Tensor]:
        """This reads the weights once."""
        size = len(batch.observation)
        outputs, saved = self._through_towers(batch.both_observations.flatten(0, 1).numpy(), self._online)
        own = torch.from_numpy(outputs[:size]).requires_grad_()
        self._tape.append((own, [[each[:size] for each in tower] for tower in saved]))
        return {"online": own, "next_online": torch.from_numpy(outputs[size:])}

    def _forward(self, inputs: Array, weights: list[Array]) -> tuple[Array, list[Array]]:
        """Saves each layer's input, the second layer's perhaps from before its ReLU."""
        layers = list(zip(weights[::2], weights[1::2], strict=True))
        saved, x = [inputs], Factored.plain(inputs)
        if len(layers) > 2 and inputs.shape[1] < THIN:
            weight, bias = layers.pop(0)
            left = np.concatenate([inputs, np.ones((len(inputs), 1), np.float32)], 1)
            right = np.concatenate([transposed(weight), bias[None]])
            saved.append(values := Factored.plain(left).times(right))
            x = Factored.gated(left, right, values, values)
        for weight, bias in layers[:-1]:
            saved.append(x.through(weight, bias, relu=True))
            x = Factored.plain(saved[-1])
        return x.through(*layers[-1], relu=False), saved

    def _backward(self, gradient: Array, saved: list[Array], tower: int) -> None:
        weights, result, fixed = self._online[tower], self._result[tower], 0 if tower else self._fixed
        last, flow = len(saved) - 1, Factored.plain(gradient)
        gradient.sum(0, out=result[-1])
        for layer in range(last, fixed // 2 - 1, -1):
            x, weight, d_weight = saved[layer], weights[2 * layer], result[2 * layer]
            if layer == 1:
                x = np.maximum(x, 0)
            if x.shape[1] <= THIN:
                sparse.transpose(Factored.plain(transposed(x)).times(gradient), d_weight)
            else:
                flow.transposed().times(x, d_weight)
            if 2 * layer == fixed:
                break
            above, gradient = gradient, flow.times(weight)
            thin = layer == last > 1 and len(weight) <= THIN
            flow = Factored.gated(above, weight, gradient, x) if thin else Factored.plain(gradient)
            result[2 * layer - 1].fill(0)
            sparse.gate(gradient, x, result[2 * layer - 1])
