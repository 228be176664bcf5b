"""What a network's outputs mean."""

from typing import NamedTuple

from torch import Tensor


class Readout(NamedTuple):
    """The outputs are `each` per action; if `dueling`, `each` for the state's value; then the `heads`."""

    actions: int
    each: int = 1
    dueling: bool = False
    heads: tuple[tuple[str, int], ...] = ()

    @property
    def per_action(self) -> int:
        """The first outputs, which alone decide the greedy action."""
        return self.actions * self.each

    @property
    def valued(self) -> int:
        """The outputs before the heads."""
        return self.per_action + self.each * self.dueling

    @property
    def size(self) -> int:
        return self.valued + sum(size for _, size in self.heads)

    @property
    def plain(self) -> bool:
        """Whether the outputs are the action values as they stand."""
        return self.each == 1 and not self.dueling and not self.heads

    def values(self, outputs: Tensor) -> Tensor:
        """[B, A], or [B, A, each]. Duelling (Wang et al., 2016) gives `V + A - mean A`."""
        if self.plain:
            return outputs
        values = outputs[..., : self.valued].unflatten(-1, (-1, self.each))
        if self.dueling:
            advantages, state = values.split([self.actions, 1], -2)
            values = advantages + (state - advantages.mean(-2, keepdim=True))
        return values.squeeze(-1)

    def by_head(self, outputs: Tensor) -> dict[str, Tensor]:
        if not self.heads:
            return {}
        parts = outputs.split([self.valued, *(size for _, size in self.heads)], -1)[1:]
        return {name: part for (name, _), part in zip(self.heads, parts, strict=True)}

    def separate_streams(self, weight: Tensor) -> None:
        """In the last weight or its gradient, cut the advantages from the second half of the last hidden
        layer, and the value from the first. Two streams then cost one layer's calls.
        """
        half = weight.shape[-1] // 2
        weight[..., : self.per_action, half:] = 0
        weight[..., self.per_action : self.valued, :half] = 0
