"""Run folders with chosen returns, written by the product's own writers."""

from pathlib import Path

from helpers import jobs

from tandemrl.analysis.findings import Findings
from tandemrl.analysis.summary import summarise
from tandemrl.callbacks import CSVLogger
from tandemrl.runs.folder import RunFolder


def config(overrides=""):
    return jobs("trainer.iterations=20", *overrides.split())[0].config


def summary(root="runs"):
    """The table by task and variant, and the notes as one text."""
    findings = Findings.read(Path(root))
    return summarise(findings).set_index(["task", "variant"]), "\n".join(findings.notes)


def start(code="c0de", **versions):
    """What `run.json` records of one start."""
    return {"command": "tandemrl -m made=up", "code": code, "versions": {"torch": "2.13"} | versions}


def write_run(path, config, active, passive, *, state="finished", faults=None, starts=None, **columns):
    """The returns start at iteration 0. Those of `passive` before a fork are dropped, and None is no return.

    `faults` gives steps, as in {("passive", "diverged"): 1500}. Further columns are multiples of the return.
    """
    folder, fork, faults = RunFolder(Path(path)), config.schedule.fork_iteration or 0, faults or {}
    folder.path.mkdir(parents=True)
    *earlier, latest = starts or [start()]
    folder.write_provenance(latest | {"earlier": earlier})
    folder.write_config(config)
    diverged = {agent: step for (agent, fault), step in faults.items() if fault == "diverged"}
    folder.set_status(state=state, diverged=diverged, note="It broke." if state == "failed" else "")
    rows = []
    for index, pair in enumerate(zip(active, passive, strict=True)):
        step = index * config.trainer.train_steps
        for agent, value in zip(("active", "passive"), pair, strict=True):
            row = {"iteration": index, "step": step, "agent": agent}
            if value is not None:
                row |= {"eval_return": value} | {name: scale * value for name, scale in columns.items()}
            row |= {f"{fault}_step": at for (who, fault), at in faults.items() if who == agent and at <= step}
            if agent == "active" or index >= fork:
                rows.append(row)
    CSVLogger(path).replace(rows)


def write_sweep(root, overrides, final, **columns):
    """Both returns start at 0. Then the active one is 100, and the passive one `final(config)`."""
    for job in jobs(*overrides.split()):
        name, length = ",".join(f"{k}={v}" for k, v in job.label.items()), job.config.trainer.iterations
        curves = [0, *[100] * length], [0, *[final(job.config)] * length]
        write_run(Path(root) / name.replace("/", "_"), job.config, *curves, **columns)
