from abc import abstractmethod

from torch import Tensor

from tandemrl.settings import Settings


class Optimizer(Settings):
    """An element-wise rule, which leaves a weight alone while its gradient and state are zero."""

    @abstractmethod
    def initial_state(self, weights: Tensor) -> dict[str, Tensor]: ...

    @abstractmethod
    def step(self, weights: Tensor, gradient: Tensor, state: dict[str, Tensor]) -> None:
        """Change `weights` and `state` in place. Stacked seeds add a first dimension to all tensors."""
