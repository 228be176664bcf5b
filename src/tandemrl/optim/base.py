from abc import abstractmethod

from torch import Tensor

from tandemrl.settings import Settings


class Optimizer(Settings):
    """An element-wise rule."""

    @abstractmethod
    def initial_state(self, weights: Tensor) -> dict[str, Tensor]: ...

    @abstractmethod
    def step(self, weights: list[Tensor], gradients: list[Tensor], state: dict[str, list[Tensor]]) -> None:
        """Change `weights` and `state` in place.

        All are contiguous. A state of the weights' shape comes in the same parts as they do; any other whole.
        """
