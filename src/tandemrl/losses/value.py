"""Losses on action values. Only `q` [B, A] gets a gradient; each returns [B], one loss per transition."""

from torch import Tensor
from torch.nn import functional

from tandemrl.losses.selection import pick
from tandemrl.settings import Loss


def regression_loss(q: Tensor, action: Tensor, *, target: Tensor, kind: Loss) -> Tensor:
    """Huber(1), the squared error, or half of it, between the value of `action` and `target` [B]."""
    if kind == "huber":
        return functional.huber_loss(pick(q, action), target.detach(), reduction="none")
    squares = functional.mse_loss(pick(q, action), target.detach(), reduction="none")
    return squares if kind == "mse" else 0.5 * squares


def distillation_loss(q: Tensor, *, teacher_q: Tensor) -> Tensor:
    """Half the squared distance to `teacher_q` [B, A], averaged over all actions."""
    return 0.5 * (q - teacher_q.detach()).square().mean(-1)


def conservative_penalty(q: Tensor, action: Tensor) -> Tensor:
    """CQL(H)'s `log sum exp q - q[action]` (Kumar et al., 2020)."""
    return q.logsumexp(-1) - pick(q, action)


def imitation_loss(logits: Tensor, action: Tensor, *, penalty: float) -> Tensor:
    """The cross-entropy of `logits` [B, A] with `action`, and `penalty` times their mean square."""
    return penalty * logits.square().mean(-1) - pick(logits.log_softmax(-1), action)
