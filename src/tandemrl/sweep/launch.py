"""One launch of a sweep: the files through which its processes, on any machine, learn what to do."""

import json
import secrets
import shutil
import subprocess
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from tandemrl.errors import TandemError
from tandemrl.utils.files import write_atomically
from tandemrl.utils.held import HeldFolder, HeldPath, LostFolderError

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


class Report(BaseModel):
    """What a job's folder does not tell: that it has been moved to `path`, or why the job was refused."""

    path: Path | None = None
    refusal: str = ""


class Launch:
    """It follows the sweep's folder if that is moved, and never takes a new one of that name for it."""

    def __init__(self, path: Path, *, quiet: bool = True) -> None:
        self._relative = f"{LAUNCHES}/{path.name}"
        self._held = HeldFolder(path.parents[1], f"{self._relative}/order.json", quiet=quiet)
        self._files = HeldPath(self._held) / self._relative

    @classmethod
    def create(cls, root: Path, order: Order, tasks: list[dict[str, Any]]) -> "Launch":
        """Each task maps its jobs' folder names to their configurations."""
        path = root / LAUNCHES / f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{secrets.token_hex(3)}"
        path.mkdir(parents=True)
        for index, task in enumerate(tasks):
            (path / f"task-{index}.json").write_text(json.dumps(task))
        (path / "order.json").write_text(json.dumps(order.model_dump()))
        (path / "go").touch()
        return cls(path, quiet=False)

    @property
    def root(self) -> Path:
        """Where the sweep's folder lies now."""
        return self._held.follow()

    @property
    def path(self) -> Path:
        return self.root.resolve() / self._relative

    def order(self) -> Order:
        return Order(**json.loads((self._files / "order.json").read_bytes()))

    def task(self, index: int) -> dict[str, Any]:
        return json.loads((self._files / f"task-{index}.json").read_bytes())

    def report(self, name: str, report: Report) -> None:
        """Tell the command about the job whose folder was called `name`."""
        write_atomically(self._files / f"{name}.report", report.model_dump_json().encode(), durable=False)

    def reports(self) -> dict[str, Report]:
        return {
            path.name.removesuffix(".report"): Report.model_validate_json(path.read_bytes())
            for path in self._files.glob("*.report")
        }

    def stop(self) -> None:
        """Ask its running tasks to save and stop, and the others not to start."""
        (self._files / "go").unlink(missing_ok=True)  # Unlike creating a file, this works on a full disk.

    def delete(self) -> None:
        path = self.path
        shutil.rmtree(path)
        with suppress(OSError):  # Another launch may be there.
            path.parent.rmdir()

    @property
    def stopped(self) -> bool:
        with suppress(LostFolderError):
            return not (self._files / "go").exists()
        return True


def queued_jobs(root: Path) -> dict[Path, int]:
    """The job folders in `root` that Slurm has in its queue, waiting or running, and their last steps."""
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
        return {}
    queue = subprocess.run(
        ["squeue", "--me", "--noheader", "--array", "--format=%i"], capture_output=True, text=True
    )
    if queue.returncode:
        raise TandemError(
            f"squeue cannot say which jobs are queued ({queue.stderr.strip()}). Try again later."
        )
    tasks = [submitted[name] for name in queue.stdout.split() if name in submitted]
    return {
        launch.root / name: job["trainer"]["iterations"] * job["trainer"]["train_steps"]
        for launch, index in tasks
        for name, job in launch.task(index).items()
    }
