"""Run folders with chosen returns, written by the product's own writers."""

from pathlib import Path

from helpers import jobs

from tandemrl.callbacks import CSVLogger
from tandemrl.runs.folder import RunFolder


def write_run(path, config, active, passive, *, state="finished", **columns):
    """The returns start at iteration 0. Those of `passive` before a fork are dropped."""
    folder, fork = RunFolder(Path(path)), config.schedule.fork_iteration or 0
    folder.path.mkdir(parents=True)
    folder.write_provenance({"command": "tandemrl -m made=up"})
    folder.write_config(config)
    folder.set_status(state=state, note="Its loss is not finite." * (state == "diverged"))
    rows = [
        {"iteration": index, "step": index * config.trainer.train_steps, "agent": agent, "eval_return": value}
        | {name: scale * value for name, scale in columns.items()}
        for index, pair in enumerate(zip(active, passive, strict=True))
        for agent, value in zip(("active", "passive"), pair, strict=True)
        if agent == "active" or index >= fork
    ]
    CSVLogger(path).replace(rows)


def write_sweep(root, overrides, final, **columns):
    """Both returns start at 0. Then the active one is 100, and the passive one `final(config)`."""
    for job in jobs(*overrides.split()):
        name, length = ",".join(f"{k}={v}" for k, v in job.label.items()), job.config.trainer.iterations
        curves = [0, *[100] * length], [0, *[final(job.config)] * length]
        write_run(Path(root) / name.replace("/", "_"), job.config, *curves, **columns)
