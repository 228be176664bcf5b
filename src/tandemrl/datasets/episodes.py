"""Episodes from the chunks of a saved replay."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from tandemrl.kernels.ring import AGE, ENDED


class Episode(NamedTuple):
    """T transitions as rows of a replay's table, and their T + 1 frames. It may lack its start or its end."""

    frames: np.ndarray
    table: np.ndarray


def from_transitions(
    chunks: Iterable[dict[str, Any]], last_frames: Mapping[int, np.ndarray], *, first: int
) -> Iterator[Episode]:
    """From transition `first` on.

    `last_frames` close the episodes that stop without an end, such as the one still running. Each key is the
    count of transitions before that frame.
    """
    frames: list[np.ndarray] = []
    rows: list[np.ndarray] = []
    for chunk in chunks:
        early, table = max(0, first - chunk["start"]), chunk["table"].numpy()
        ends = iter(chunk["last_frames"].numpy()[np.count_nonzero(table[:early, ENDED]) :])
        steps = zip(chunk["frames"].numpy()[early:], table[early:], strict=True)
        for count, (frame, row) in enumerate(steps, chunk["start"] + early + 1):
            frames.append(frame)
            rows.append(row)
            if row[ENDED] or count in last_frames:
                last = next(ends) if row[ENDED] else last_frames[count]
                yield Episode(np.array([*frames, last]), np.array(rows))
                frames, rows = [], []


def from_rows(chunks: Iterable[dict[str, Any]], *, first: int) -> Iterator[Episode]:
    """Of many actors, in the order in which they end. Each actor's newest step has no outcome yet."""
    running: dict[int, list[tuple[np.ndarray, np.ndarray]]] = defaultdict(list)

    def finish(actor: int) -> Iterator[Episode]:
        if len(steps := running.pop(actor, [])) > 1:
            frames, rows = zip(*steps, strict=True)
            yield Episode(np.array(frames), np.array(rows[:-1]))

    for chunk in chunks:
        early = max(0, first - chunk["start"])
        for frames, table in zip(
            chunk["frames"].numpy()[early:], chunk["table"].numpy()[early:], strict=True
        ):
            for actor, (frame, row) in enumerate(zip(frames, table, strict=True)):
                if not row[AGE]:
                    yield from finish(actor)
                running[actor].append((frame.copy(), row))
    for actor in sorted(running):
        yield from finish(actor)
