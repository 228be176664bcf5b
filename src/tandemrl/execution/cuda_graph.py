"""The update as one CUDA graph, which saves launching its hundreds of small kernels one by one."""

import logging
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from tandemrl.execution.trial import identical, trial
from tandemrl.replay import Transitions
from tandemrl.update import Update

log = logging.getLogger(__name__)
Run = Callable[[Sequence[Transitions]], Tensor]


def captured(update: Update, draw: Sequence[Transitions]) -> Run:
    """The captured update or, if capture fails or gives another result on `draw`, the plain one."""
    expected = trial(update.learners, lambda: update(draw))
    # Captured on zeros, so that the check also catches a graph that ignores its input.
    inputs = [Transitions(*map(torch.zeros_like, batch)) for batch in draw]
    try:
        replay = _capture(update, inputs)

        def run(draw: Sequence[Transitions]) -> Tensor:
            for fixed, batch in zip(inputs, draw, strict=True):
                fixed.frames.copy_(batch.frames)
                fixed.table.copy_(batch.table)
            return replay().clone()

        if identical(trial(update.learners, lambda: run(draw)), expected):
            return run
        reason = "its result differs from the plain update's"
    except RuntimeError as error:
        reason = str(error).partition("\n")[0]
    log.warning("Running uncaptured, which is slower: the CUDA graph cannot be used (%s).", reason)
    return update


def _capture(update: Update, inputs: Sequence[Transitions]) -> Callable[[], Tensor]:
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):  # Libraries allocate their workspaces on first use, which cannot be captured.
            trial(update.learners, lambda: update(inputs))
    torch.cuda.current_stream().wait_stream(stream)
    graph = torch.cuda.CUDAGraph()
    # The outer context restores the current stream, which a failed capture does not.
    with torch.cuda.stream(stream), torch.cuda.graph(graph, stream=stream):
        result = update(inputs)

    def replay() -> Tensor:
        graph.replay()
        return result

    return replay
