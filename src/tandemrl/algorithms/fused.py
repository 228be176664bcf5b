"""The regression rules' losses and gradients without autograd, which costs more than a small network."""

import math

import numpy as np
import torch
from torch import Tensor

from tandemrl.algorithms.base import Algorithm, Outputs
from tandemrl.algorithms.rules import MonteCarlo, TemporalDifference
from tandemrl.kernels import Array
from tandemrl.kernels.elementwise import regression
from tandemrl.replay import Batch


def can_fuse(algorithm: Algorithm) -> bool:
    own_loss = type(algorithm).losses not in (TemporalDifference.losses, MonteCarlo.losses)
    return not own_loss and algorithm.outputs_per_action == 1


def fused_loss(
    algorithm: Algorithm, batch: Batch, own: Outputs, active: Outputs, *, gamma: float
) -> tuple[Tensor, Tensor, Array]:
    """The loss, the share of the batch that it covers, and its gradient in `own.q`."""
    q, action = own.q.detach().numpy(), batch.action.numpy()
    if isinstance(algorithm, TemporalDifference):
        next_q, next_action, usable = algorithm.bootstrap(batch, own, active)
        values = next_q.numpy().reshape(action.size, -1)[np.arange(action.size), next_action.numpy().ravel()]
        target = batch.reward.numpy() + batch.discount(gamma).numpy() * values.reshape(action.shape)
        limit, scale = (1.0, 1.0) if algorithm.loss == "huber" else (math.inf, 2.0)
    else:
        returns, usable = batch.monte_carlo_return(gamma)
        target, limit, scale = returns.numpy(), math.inf, 1.0
    rows = np.atleast_2d(action, target, np.ones(action.shape, bool) if usable is None else usable.numpy())
    gradient, results = regression(q.reshape(-1, *q.shape[-2:]), *rows, limit, scale)
    loss, share = torch.from_numpy(results.reshape(2, *action.shape[:-1])).unbind()
    return loss, share, gradient.reshape(q.shape)
