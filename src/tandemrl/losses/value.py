"""Losses on action values. Only `q` [B, A] gets a gradient; each returns [B], one loss per transition."""

import torch
from torch import Tensor
from torch.nn import functional

from tandemrl.losses.selection import pick
from tandemrl.settings import Loss


def td_loss(
    q: Tensor,
    action: Tensor,
    *,
    reward: Tensor,
    discount: Tensor,
    next_q: Tensor,
    next_action: Tensor,
    kind: Loss,
) -> Tensor:
    """Huber(1) or squared error against `reward + discount * next_q[next_action]`.

    The choice of `next_action` makes this Q-learning (greedy for `next_q`), Double Q-learning (greedy
    for the online network; van Hasselt et al., 2016) or SARSA (the action that was taken).

    Args:
        discount: [B] zero on termination, gamma otherwise (truncation too).
        next_q: [B, A] a target network's values of the next state.
        kind: `mse` has no factor 1/2.
    """
    target = torch.addcmul(reward, discount, pick(next_q, next_action)).detach()
    if kind == "huber":
        return functional.huber_loss(pick(q, action), target, reduction="none")
    return functional.mse_loss(pick(q, action), target, reduction="none")


def monte_carlo_loss(q: Tensor, action: Tensor, *, returns: Tensor) -> Tensor:
    """Half the squared distance to the observed discounted `returns` [B]."""
    return 0.5 * (returns - pick(q, action)).square()


def distillation_loss(q: Tensor, *, teacher_q: Tensor) -> Tensor:
    """Half the squared distance to `teacher_q` [B, A], averaged over all actions."""
    return 0.5 * (q - teacher_q.detach()).square().mean(-1)
