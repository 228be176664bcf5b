import io
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.summary.writer.record_writer import RecordWriter
from torch.utils.tensorboard.summary import custom_scalars

from tandemrl.callbacks.base import Logger
from tandemrl.tandem.record import ACTORS, DIAGNOSTICS, FAULTS, METRICS, TIMINGS, Row, further_columns
from tandemrl.utils.files import write_atomically
from tandemrl.utils.held import AnyPath

_EVENTS = "events.out.tfevents.*"
_SECTIONS = {"diagnostics/": DIAGNOSTICS, "speed/": TIMINGS, "actors/": ACTORS, "faults/": FAULTS}
_TAGS = {name: name for name in (*METRICS, "eval_cut_episodes", "epsilon")}
_TAGS |= {name: section + name for section, names in _SECTIONS.items() for name in names}
_LAYOUT = {
    "Active and passive": {name: ["Multiline", [f"^{name}$"]] for name in ("eval_return", "loss", "mean_q")},
    "Diagnostics": {name: ["Multiline", [f"^{_TAGS[name]}$"]] for name in DIAGNOSTICS},
}


class TensorBoardLogger(Logger):
    """Writes below `folder/tensorboard`. Each agent is a TensorBoard run, so they share every chart.

    Events go straight to their file, with no queue that a kill could lose.
    """

    def __init__(self, folder: str | AnyPath, hyperparameters: Mapping[str, object] | None = None) -> None:
        self.folder = (Path(folder) if isinstance(folder, str) else folder) / "tensorboard"
        self._hyperparameters = {
            key: value if isinstance(value, int | float | str) else str(value)
            for key, value in (hyperparameters or {}).items()
        }
        self._files: dict[str, AnyPath] = {}
        self._rows: list[Row] = []

    def __str__(self) -> str:
        return str(self.folder)

    def holds_results(self) -> bool:
        return any(self.folder.rglob(_EVENTS))

    def replace(self, rows: list[Row]) -> None:
        old: list[AnyPath] = list(self.folder.rglob(_EVENTS))
        self._files, self._rows = {}, []
        # Without a name of its own, a row of HParams is known by its folder's path, which no other run has.
        summaries = [custom_scalars(_LAYOUT), hparams_pb(self._hyperparameters, trial_id="")]
        self._write("", [Event(wall_time=time.time(), summary=summary) for summary in summaries])
        self.append(rows)
        for path in old:
            path.unlink()

    def append(self, rows: list[Row]) -> None:
        self._rows += rows
        if not all(path.exists() for path in self._files.values()):
            self.replace(self._rows)
            return
        for agent in dict.fromkeys(row["agent"] for row in rows):
            self._write(agent, [_event(row) for row in rows if row["agent"] == agent])

    def _write(self, run: str, events: Iterable[Event]) -> None:
        if run in self._files:
            with self._files[run].open("ab") as file:
                file.write(_records(events))
            return
        (self.folder / run).mkdir(parents=True, exist_ok=True)
        now = time.time()
        self._files[run] = self.folder / run / _EVENTS.replace("*", f"{now:.6f}.tandemrl")
        # START makes a TensorBoard that is already open forget the points of the file that this replaces.
        start = Event(wall_time=now, step=0, session_log=SessionLog(status=SessionLog.START))
        header = [Event(wall_time=now, file_version="brain.Event:2"), start]
        write_atomically(self._files[run], _records([*header, *events]), durable=False)


def _event(row: Row) -> Event:
    tags = {name: f"probes/{name}" for name in further_columns([row])} | _TAGS
    values = [Summary.Value(tag=tag, simple_value=row[name]) for name, tag in tags.items() if name in row]
    return Event(wall_time=row["wall_time"], step=row["step"], summary=Summary(value=values))


def _records(events: Iterable[Event]) -> bytes:
    data = io.BytesIO()
    writer = RecordWriter(data)
    for event in events:
        writer.write(event.SerializeToString())
    return data.getvalue()
