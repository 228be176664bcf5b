"""Experience replay: storage, and the batches that are read from it."""

from tandemrl.replay.batch import Batch, Encoder, Transitions
from tandemrl.replay.ring import Replay, bytes_per_transition

__all__ = ["Batch", "Encoder", "Replay", "Transitions", "bytes_per_transition"]
