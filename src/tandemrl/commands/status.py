"""`tandemrl status DIR`."""

from pathlib import Path

from tandemrl.errors import ConfigError
from tandemrl.runs.folder import find_runs
from tandemrl.runs.table import current_status, table
from tandemrl.sweep.launch import queued_jobs


def status(root: Path) -> int:
    folders = find_runs(root)
    if not folders:
        raise ConfigError(f"{root} holds no run. Name the output_dir of a run or a sweep.")
    queued: dict[Path, int] = {}
    for parent in {folder.path.resolve().parent for folder in folders}:
        queued |= queued_jobs(parent)
    statuses = [(folder, current_status(folder, queued)) for folder in folders]
    print(table(root, statuses))
    return int(any(each.failed for _, each in statuses))
