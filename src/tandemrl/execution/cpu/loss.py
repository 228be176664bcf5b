"""The regression rules' losses and gradients without autograd, which costs more than a small network."""

import math

import numpy as np
import torch
from torch import Tensor

from tandemrl.algorithms.base import Algorithm
from tandemrl.algorithms.outputs import Outputs
from tandemrl.algorithms.rules import MonteCarlo, TemporalDifference
from tandemrl.execution.cpu.passes import KernelPasses
from tandemrl.kernels import Array
from tandemrl.kernels.losses import regression_stack
from tandemrl.replay import Batch
from tandemrl.tandem.learner import Backward, Learner

# Each loss as a Huber threshold and a factor.
_SHAPES = {"huber": (1.0, 1.0), "mse": (math.inf, 2.0), "half_mse": (math.inf, 1.0)}


def suits(algorithm: Algorithm) -> bool:
    plain_values = not algorithm.overrides("action_values")
    return plain_values and type(algorithm).losses in (TemporalDifference.losses, MonteCarlo.losses)


def shape(algorithm: Algorithm) -> tuple[float, float]:
    return _SHAPES[algorithm.loss if isinstance(algorithm, TemporalDifference) else "half_mse"]


def kernel_backward(learner: Learner, batch: Batch, own: Outputs, active: Outputs) -> Backward:
    """`Learner.backward` for a learner whose passes are kernels."""
    assert isinstance(learner.passes, KernelPasses)
    loss, share, grad_q = regression_by_kernel(
        learner.spec.algorithm, batch, own, active, gamma=learner.spec.discount
    )
    return loss, share, learner.passes.gradients_from(grad_q) if learner.learns else []


def regression_by_kernel(
    algorithm: Algorithm, batch: Batch, own: Outputs, active: Outputs, *, gamma: float
) -> tuple[Tensor, Tensor, Array]:
    """The loss, the share of the batch that it covers, and its gradient in `own.q`."""
    q, action = own.q.detach().numpy(), batch.action.numpy()
    terms = np.zeros((3, *action.shape), np.float32)
    if isinstance(algorithm, TemporalDifference):
        next_q, next_action, usable = algorithm.bootstrap(batch, own, active)
        values = next_q.numpy().reshape(action.size, -1)[np.arange(action.size), next_action.numpy().ravel()]
        terms[0], terms[1], terms[2] = (
            batch.reward.numpy(),
            batch.discount(gamma).numpy(),
            values.reshape(action.shape),
        )
    else:
        returns, usable = batch.monte_carlo_return(gamma)
        terms[0] = returns.numpy()
    actions, rows = np.atleast_2d(action, np.ones(action.shape, bool) if usable is None else usable.numpy())
    stack = q.reshape(-1, *q.shape[-2:])
    gradient, results = np.empty_like(stack), np.empty((2, len(stack)), np.float32)
    regression_stack(
        stack.mT, actions, terms.reshape(3, *rows.shape), rows, *shape(algorithm), gradient.mT, results
    )
    loss, share = torch.from_numpy(results.reshape(2, *action.shape[:-1])).unbind()
    return loss, share, gradient.reshape(q.shape)
