"""Work as one CUDA graph, which saves launching its hundreds of small kernels one by one.

Each seed is a branch of the graph, so the device runs them side by side, with the kernels it would use alone.
"""

import logging
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from tandemrl.execution.trial import identical, trial
from tandemrl.tandem.learner import Learner
from tandemrl.tandem.update import Draw, Update

log = logging.getLogger(__name__)
Branch = Callable[[], Tensor]

_MOST_STREAMS = 16


def captured(
    branches: Sequence[Branch], inputs: Sequence[Tensor], learners: Sequence[Learner], *, what: str
) -> Branch:
    """A function that runs `branches` and stacks their results, which its next call may overwrite.

    The branches read `inputs`, which now hold an example, and may change `learners`. If capture fails, or
    gives another result on the example, the function runs them plainly.
    """

    def plain() -> Tensor:
        return torch.stack([branch() for branch in branches])

    counts = [learner.updates for learner in learners]
    expected, example = trial(learners, plain), [tensor.clone() for tensor in inputs]
    try:
        try:
            for tensor in inputs:  # So that the check also catches a graph that ignores its input.
                tensor.zero_()
            replay = _capture(branches, learners)
        finally:
            torch._foreach_copy_(list(inputs), example)
            for learner, count in zip(learners, counts, strict=True):  # Capturing makes no update.
                learner.updates = count
        if identical(trial(learners, replay), expected):
            return replay
        reason = "its result differs from the plain one"
    except RuntimeError as error:
        reason = str(error).partition("\n")[0]
    log.warning("Running %s uncaptured, which is slower: the CUDA graph cannot be used (%s).", what, reason)
    return plain


def captured_updates(updates: Sequence[Update], draws: Sequence[Draw]) -> Callable[[Sequence[Draw]], Tensor]:
    """A function that makes each seed's update on its draw. `draws` are an example."""

    def tensors(draws: Sequence[Draw]) -> list[Tensor]:
        return [tensor for draw in draws for sample in draw.samples.values() for tensor in sample]

    step = torch.tensor(draws[0].step, device=draws[0].shared.table.device)
    fixed = [
        Draw(step, {name: type(each)(*map(torch.clone, each)) for name, each in draw.samples.items()})
        for draw in draws
    ]
    inputs, learners = tensors(fixed), [learner for update in updates for learner in update.learners]
    branches = [partial(update, draw) for update, draw in zip(updates, fixed, strict=True)]
    replay = captured(branches, inputs, learners, what="the update")

    def run(draws: Sequence[Draw]) -> Tensor:
        torch._foreach_copy_(inputs, tensors(draws))
        step.fill_(draws[0].step)
        return replay().clone()

    return run


def _capture(branches: Sequence[Branch], learners: Sequence[Learner]) -> Branch:
    trunk = torch.cuda.Stream()
    streams = [trunk, *(torch.cuda.Stream() for _ in range(min(len(branches), _MOST_STREAMS) - 1))]

    def side_by_side() -> Tensor:
        for stream in streams[1:]:
            stream.wait_stream(trunk)
        results = []
        for index, branch in enumerate(branches):
            with torch.cuda.stream(streams[index % len(streams)]):
                results.append(branch())
        for stream in streams[1:]:
            trunk.wait_stream(stream)
        return torch.stack(results)

    torch.cuda.synchronize()
    with torch.cuda.stream(trunk):
        for _ in range(3):  # Libraries allocate their workspaces on first use, which cannot be captured.
            trial(learners, side_by_side)
            torch.cuda.synchronize()
    graph = torch.cuda.CUDAGraph()
    # The outer context restores the current stream, which a failed capture does not.
    with torch.cuda.stream(trunk), torch.cuda.graph(graph, stream=trunk):
        result = side_by_side()

    def replay() -> Tensor:
        graph.replay()
        return result

    return replay
