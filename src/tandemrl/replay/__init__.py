"""Experience replay: storage, and the batches that are read from it."""

from tandemrl.replay.batch import Batch, Horizon, Transitions
from tandemrl.replay.encoder import Encoder
from tandemrl.replay.ring import Replay, bytes_per_transition
from tandemrl.replay.sequence_batch import Sample, SequenceBatch, Sequences
from tandemrl.replay.sequences import SequenceReplay

__all__ = [
    "Batch",
    "Encoder",
    "Horizon",
    "Replay",
    "Sample",
    "SequenceBatch",
    "SequenceReplay",
    "Sequences",
    "Transitions",
    "bytes_per_transition",
]
