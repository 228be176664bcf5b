"""From observations as they are stored to a network's input."""

import numpy as np
import torch
from torch import Tensor

from tandemrl.envs import Space
from tandemrl.kernels.definitions import stands_in
from tandemrl.kernels.elementwise import stack_four


class Encoder:
    """Turns raw observations into a network's float input, on one device."""

    def __init__(self, space: Space, device: torch.device) -> None:
        self.space = space
        scale, offset = (
            torch.tensor(x, dtype=torch.float32, device=device) for x in (space.scale, space.offset)
        )
        self._scale = scale if set(space.scale) != {1} else None
        self._offset = offset if any(space.offset) else None

    def __call__(self, observations: Tensor) -> Tensor:
        return self.stacked(observations, 0) if self.space.stack > 1 else self._scaled(observations)

    def stacked(self, frames: Tensor, first: int) -> Tensor:
        """The observation that starts at frame `first` of `frames` [B, T, H, W], channels last."""
        space = self.space
        plain = (space.stack, len(space.scale)) == (4, 1) and self._offset is None
        if frames.is_cpu and plain and stands_in("observations' scaling"):
            result = torch.empty(len(frames), *space.shape)
            source = frames.flatten(2).contiguous().numpy()
            stack_four(source, first, np.float32(space.scale[0]), result.flatten(1).numpy())
            return result
        return self._scaled(torch.stack(frames.narrow(1, first, space.stack).unbind(1), -1))

    def in_time(self, frames: Tensor, age: Tensor) -> Tensor:
        """[T, B, ...] observations from [T + stack - 1, B, ...] frames. `age` [T, B] counts from each
        episode's start, before which frames are blank.
        """
        stack = self.space.stack
        if stack == 1:
            return self._scaled(frames)
        shown = age[..., None] >= torch.arange(stack - 1, -1, -1, device=age.device)
        stacks = frames.unfold(0, stack, 1).movedim(-1, 2) * shown[..., None, None]
        return self.stacked(stacks.flatten(0, 1), 0).unflatten(0, age.shape)

    def _scaled(self, observations: Tensor) -> Tensor:
        if self.space.parts:
            observations = self._side_by_side(observations)
        encoded = observations.float() if self._scale is None else observations.float() * self._scale
        return encoded if self._offset is None else encoded + self._offset

    def _side_by_side(self, frames: Tensor) -> Tensor:
        """[..., height, width, channels] from the [..., bytes] of a space with parts."""
        parts, rows = self.space.parts, frames.reshape(-1, frames.shape[-1])
        inputs = torch.zeros(len(rows), *self.space.shape, device=frames.device)
        stored = rows.split([part.nbytes for part in parts], -1)
        places = inputs.split([part.shape[-1] for part in parts], -1)
        for part, data, place in zip(parts, stored, places, strict=True):
            if part.dtype == "float32":  # The copy aligns the bytes.
                data = data.flatten().clone().view(torch.float32)
            values = data.reshape(-1, *part.shape)
            if len(part.shape) == 3:
                place[:, : part.shape[0], : part.shape[1]] = values
            else:
                place[:] = values[:, None, None]
        return inputs.reshape(*frames.shape[:-1], *self.space.shape)
