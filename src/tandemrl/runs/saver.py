"""Saving a pair to the checkpoints of the jobs that it trains, and loading it from them."""

import io
import pickle
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
import zstandard

from tandemrl.replay.chunked import Chunked
from tandemrl.runs import migrations
from tandemrl.runs.fingerprint import fingerprint
from tandemrl.runs.store import Chunk, File, Manifest, Store, damaged
from tandemrl.tandem.pair import ActivePassivePair

_EVERYTHING = 2**62
_LONGEST_STACK = 64


class Share(NamedTuple):
    """One job's part of a pair: its passive learner's name, if the pair has it, and the replay it needs."""

    store: Store
    passive: str | None
    window: int


class Saver:
    """Each job's checkpoint is whole by itself. The replay's chunks are written once, and linked.

    If it `records`, no chunk is ever dropped, so that they hold all of the run's play.
    """

    def __init__(self, pair: ActivePassivePair, shares: Sequence[Share], *, records: bool = False) -> None:
        self._pair, self._records = pair, records
        self._shares = [share._replace(window=_EVERYTHING) for share in shares] if records else shares
        self._keeper = max(shares, key=lambda share: share.window).store
        self._chunks: list[Chunk] = []
        self._own_chunks: dict[str, list[Chunk]] = {}
        self._saved: object = None

    def load(self, *, into_pair: bool = True) -> None:
        """Continue from the jobs' checkpoints, which are all of one step. The pair must be set up.

        Without `into_pair`, the pair stands there already, because it saved them.
        """
        stored = [(share, manifest) for share in self._shares if (manifest := share.store.manifest())]
        self._chunks = next((m.replay or [] for share, m in stored if share.store is self._keeper), [])
        self._own_chunks = {share.passive: m.own_replay for share, m in stored if share.passive}
        self._watch()
        if stored and into_pair:
            self._load_pair(stored)
        if stored and len(self._shares) == 1:  # Saving it unchanged would make a dropped replay an empty one.
            self._saved = self._position()

    def _load_pair(self, stored: Sequence[tuple[Share, Manifest]]) -> None:
        pair = self._pair
        _fill(pair.replay, self._keeper, self._chunks)
        # Checkpoints of one step may be from before and after its evaluation.
        share, manifest = max(stored, key=lambda item: item[1].rows)
        pair.load_active_state_dict(load_agent(share.store, manifest, manifest.active))
        for share, manifest in stored:
            if share.passive and manifest.passive:
                agent = pair.passive[share.passive]
                if agent.stored is not None:
                    _fill(agent.stored, share.store, manifest.own_replay)
                agent.load_state_dict(load_agent(share.store, manifest, manifest.passive))

    def _watch(self) -> None:
        if self._records:
            replay = self._pair.replay
            replay.spill, replay.spill_at = self._write_replay, _end(self._chunks) + replay.capacity

    def _write_replay(self) -> None:
        window = _EVERYTHING if self._records else self._pair.window
        self._chunks = _extended(self._chunks, self._pair.replay, window, self._keeper, "replay")
        self._watch()

    def _position(self) -> object:
        return self._pair.step, [len(learner.record.rows) for learner in self._pair.learners.values()]

    def save(self) -> None:
        pair, position = self._pair, self._position()
        if position == self._saved:
            return
        try:
            self._write_replay()
            active = _bytes(pair.active_state_dict())
            for share in self._shares:
                share.store.commit(self._manifest(share, active))
        except OSError:
            for share in self._shares:  # Give back the space that the unfinished checkpoint took.
                share.store.tidy(share.store.manifest())
            raise
        self._saved = position

    def _manifest(self, share: Share, active: bytes) -> Manifest:
        pair, (store, name, window) = self._pair, share
        chunks = [chunk for chunk in self._chunks if chunk.stop > pair.replay.oldest_needed(window)]
        for chunk in chunks:
            store.adopt(self._keeper, chunk.file)
        passive = None
        if name and (agent := pair.passive[name]).started:
            passive = store.put(f"passive-{pair.step}", ".pt", _bytes(agent.state_dict()))
            if agent.stored is not None:
                old = self._own_chunks.get(name, [])
                self._own_chunks[name] = _extended(old, agent.stored, agent.window, store, "own")
        return Manifest(
            step=pair.step,
            rows=len(pair.active.record.rows),
            active=store.put(f"active-{pair.step}", ".pt", active),
            passive=passive,
            replay=chunks,
            own_replay=self._own_chunks.get(name or "", []),
        )


def _extended(chunks: list[Chunk], replay: Chunked, window: int, store: Store, stem: str) -> list[Chunk]:
    """Those of `chunks` that `window` still needs, then new ones up to the latest transition."""
    oldest = replay.oldest_needed(window)
    chunks = [chunk for chunk in chunks if chunk.stop > oldest]
    if not all(store.has(chunk.file) for chunk in chunks):  # Deleted while the run trains.
        chunks = []
    for start, stop in replay.spans(chunks[-1].stop if chunks else oldest):
        data = zstandard.compress(_bytes(replay.export(start, stop)), 1)
        chunks.append(
            Chunk(start=start, stop=stop, file=store.put(f"{stem}-{start}-{stop}", ".pt.zst", data))
        )
    return chunks


def _fill(replay: Chunked, store: Store, chunks: Sequence[Chunk]) -> None:
    for chunk in chunks:
        if chunk.stop > _end(chunks) - replay.capacity - _LONGEST_STACK:  # A recorded run has far older ones.
            replay.extend(load(store, chunk.file))


def _end(chunks: Sequence[Chunk]) -> int:
    return chunks[-1].stop if chunks else 0


def _bytes(state: dict[str, Any]) -> bytes:
    data = io.BytesIO()
    torch.save(state, data)
    return data.getvalue()


def active_fingerprint(store: Store, manifest: Manifest) -> str:
    """Equal for checkpoints that hold the same active agent.

    Equal settings, seeds and steps do not show that. The code, a library or the hardware may have differed,
    or no seed may determine the environment.
    """
    state = load_agent(store, manifest, manifest.active)
    rows = state["learner"]["record"]["rows"]
    # The checkpoint may be from before its step's evaluation, or from after it.
    returns = [row.get("eval_return") for row in rows if row["step"] < manifest.step]
    return fingerprint((state["learner"]["tensors"]["online"], state["collector"], returns))


def load_agent(store: Store, manifest: Manifest, file: File) -> dict[str, Any]:
    """The state in `manifest.active` or `manifest.passive`, in today's format."""
    return migrations.agent_state(load(store, file), manifest.format)


def load(store: Store, file: File) -> dict[str, Any]:
    data = store.read(file)
    try:
        data = zstandard.decompress(data) if file.name.endswith(".zst") else data
        return torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)
    except (pickle.UnpicklingError, RuntimeError, zstandard.ZstdError):
        raise damaged(
            store.folder / file.name, "holds something other than tensors and plain values"
        ) from None
