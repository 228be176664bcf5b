"""One launch of a sweep: the files through which its processes, on any machine, learn what to do."""

import json
import secrets
import shutil
import subprocess
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from tandemrl.errors import TandemError

LAUNCHES = ".launches"


class Order(BaseModel):
    """`composer` and `overrides` rebuild Hydra's configuration; `import_path` finds users' environments."""

    command: str
    composer: dict[str, str | None]
    overrides: list[str]
    import_path: list[str]
    kind: str  # "machine", or submitit's executor: "local" or "slurm".
    tasks: int
    workers: int
    gpus: int
    spare_cores: bool


class Launch:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.root = path.parents[1]

    @classmethod
    def create(cls, root: Path, order: Order, tasks: list[dict[str, Any]]) -> "Launch":
        """Each task maps its jobs' folder names to their configurations."""
        launch = cls(root.resolve() / LAUNCHES / f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{secrets.token_hex(3)}")
        launch.path.mkdir(parents=True)
        for index, task in enumerate(tasks):
            (launch.path / f"task-{index}.json").write_text(json.dumps(task))
        (launch.path / "order.json").write_text(json.dumps(order.model_dump()))
        (launch.path / "go").touch()
        return launch

    def order(self) -> Order:
        return Order(**json.loads((self.path / "order.json").read_bytes()))

    def task(self, index: int) -> dict[str, Any]:
        return json.loads((self.path / f"task-{index}.json").read_bytes())

    def stop(self) -> None:
        """Ask its running tasks to save and stop, and the others not to start."""
        (self.path / "go").unlink(missing_ok=True)  # Unlike creating a file, this works on a full disk.

    @property
    def stopped(self) -> bool:
        return not (self.path / "go").exists()


def queued_jobs(root: Path) -> set[Path]:
    """The job folders in `root` that Slurm has in its queue, waiting or running."""
    submitted: dict[str, tuple[Launch, int]] = {}
    for folder in root.resolve().glob(f"{LAUNCHES}/*/.submitit"):
        if (launch := Launch(folder.parent)).order().kind == "slurm":
            # submitit names a folder after each job's id, which ends in its index in the array.
            submitted |= {
                path.name: (launch, int(path.name.partition("_")[2] or 0))
                for path in folder.glob("[0-9]*/")
                if path.name.replace("_", "").isdigit()
            }
    if not submitted or not shutil.which("squeue"):
        return set()
    queue = subprocess.run(
        ["squeue", "--me", "--noheader", "--array", "--format=%i"], capture_output=True, text=True
    )
    if queue.returncode:
        raise TandemError(
            f"squeue cannot say which jobs are queued ({queue.stderr.strip()}). Try again later."
        )
    tasks = [submitted[name] for name in queue.stdout.split() if name in submitted]
    return {launch.root / name for launch, index in tasks for name in launch.task(index)}
