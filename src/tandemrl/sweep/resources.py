"""What the jobs will run on, and what each of them needs."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import psutil
import torch

from tandemrl.callbacks import Probe
from tandemrl.callbacks.probing import check_probes
from tandemrl.config import build
from tandemrl.config.effects import cautions
from tandemrl.config.schema import Config
from tandemrl.errors import ConfigError, warn_once
from tandemrl.execution.plan import can_stack, is_narrow
from tandemrl.replay import bytes_per_transition
from tandemrl.tandem import memory
from tandemrl.trainer import Trainer, check_length
from tandemrl.utils.progress import counted
from tandemrl.utils.runtime import host_memory, resolve_device, usable_cores

log = logging.getLogger(__name__)


class Resources(NamedTuple):
    """This machine or, if `requested`, one Slurm job. Sizes are in bytes; `gpu_memory` is each GPU's."""

    cores: int
    memory: int
    free: int
    gpus: int
    gpu_memory: int
    requested: bool = False

    @classmethod
    def local(cls) -> "Resources":
        gpus = range(torch.cuda.device_count() if torch.cuda.is_available() else 0)
        smallest = min((torch.cuda.get_device_properties(index).total_memory for index in gpus), default=0)
        total = host_memory()
        return cls(usable_cores(), total, min(total, psutil.virtual_memory().available), len(gpus), smallest)

    @classmethod
    def slurm(cls, launcher: Mapping[str, Any]) -> "Resources":
        """A GPU's memory is not known before the job starts, so the host's stands in for it."""
        for key in ("nodes", "tasks_per_node"):
            if launcher[key] != 1:
                raise ConfigError(
                    f"hydra.launcher.{key}={launcher[key]}, but a job is one process. Set it to 1."
                )
        gpus = (
            launcher["gpus_per_node"] or launcher["gpus_per_task"] or int("gpu" in (launcher["gres"] or ""))
        )
        size = launcher["mem_gb"] * 2**30 if launcher["mem_gb"] else 2**60
        return cls(
            launcher["cpus_per_task"] or launcher["cpus_per_gpu"] or 1, size, size, gpus, size, requested=True
        )

    def uses_gpu(self, config: Config) -> bool:
        device = config.trainer.device
        if not self.requested:
            return resolve_device(device).type == "cuda"
        if device.startswith("cuda") and int(device.partition(":")[2] or 0) >= self.gpus:
            raise ConfigError(
                f"trainer.device={device}, but each Slurm job asks for {self.gpus} GPUs. "
                "Raise hydra.launcher.gpus_per_node, or use trainer.device=cpu."
            )
        return device != "cpu" and self.gpus > 0


class Need(NamedTuple):
    """Bytes for what jobs with one active agent have once, and for what each of them adds.

    `description` says what the job will do.
    """

    shared: int
    own: int
    weights: int
    recorded: int
    gpu: bool
    packed: bool
    stacks: bool
    description: tuple[str, ...]


def check(configs: Sequence[Config], resources: Resources) -> list[Need]:
    """Build each job's agents, which raises whatever would keep it from starting."""
    needs: dict[str, Need] = {}
    keys = [config.digest(without=("seed",)) for config in configs]
    distinct = dict(zip(keys, configs, strict=True))
    for key, config in counted(distinct.items(), "Checking", total=len(distinct), unit="settings"):
        needs[key] = _need(config, resources, several_seeds=len(distinct) < len(configs))
    # One of each kind, which its first words tell.
    for caution in {text.partition("=")[0]: text for c in distinct.values() for text in cautions(c)}.values():
        log.warning(caution)
    return [needs[key] for key in keys]


def _need(config: Config, resources: Resources, *, several_seeds: bool) -> Need:
    gpu, steps = resources.uses_gpu(config), config.trainer.total_steps
    if resources.requested and (config.trainer.threads or 1) > resources.cores:
        raise ConfigError(
            f"trainer.threads={config.trainer.threads}, but each Slurm job asks for {resources.cores} cores. "
            "Lower it, or raise hydra.launcher.cpus_per_task."
        )
    pair = build.pair(config, {"passive": config}, config.schedule.plain())
    check_length(pair, config.trainer)
    packed = memory.check_memory(
        pair,
        steps,
        host_memory=resources.memory,
        gpu_memory=resources.gpu_memory if gpu and not resources.requested else None,
        host="hydra.launcher.mem_gb" if resources.requested else "this machine",
    )
    check_probes(pair, [each for each in build.callbacks(config) if isinstance(each, Probe)])
    if several_seeds and not gpu and is_narrow(pair) and not can_stack(pair):
        warn_once("Your own code is not declared pure, so the seeds of its jobs are not stacked.")
    # A login node need not have the GPU that its jobs will get.
    device = "cpu" if resources.requested else config.trainer.device
    description = Trainer(**build.trainer_settings(config.updated("trainer", device=device))).describe(pair)
    if resources.requested:
        description = [line for line in description if not line.startswith("Device")]
    return Need(
        description=tuple(description),
        shared=memory.replay_bytes(pair, steps, packed=packed) + memory.active_bytes(pair),
        own=memory.passive_bytes(pair, steps, packed=packed),
        weights=memory.active_bytes(pair),
        recorded=steps * bytes_per_transition(pair.space, packed=True) if config.replay.record else 0,
        gpu=gpu,
        packed=packed,
        # A cluster's GPUs are of unknown size, and it has many.
        stacks=not pair.sequence_layout and (not resources.requested if gpu else can_stack(pair)),
    )
