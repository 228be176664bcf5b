"""Which jobs run in one process, and how many such processes run at once."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tandemrl.config.schema import Config
from tandemrl.runs.placement import Placed
from tandemrl.sweep.resources import Need, Resources
from tandemrl.tandem.memory import GPU_SHARE
from tandemrl.utils.grouping import group_by

# With this many passive learners, one more active agent costs a few percent, and may use another core.
MAX_VARIANTS = 16
MAX_STACK = 32
MAX_JOBS_PER_TASK = 128
# A process with torch and its environments, before any replay; on a GPU, its CUDA context too.
PROCESS_BYTES = 2**30
HOST_BYTES_FOR_GPU = 3 * 2**30


class Entry(NamedTuple):
    job: Placed
    need: Need


Family = list[Entry]
Task = list[Family]


def trunk_key(config: Config) -> str:
    """Equal where the active agent is, up to the first fork. Any setting outside these separates.

    The device as typed is left out, since `auto` may mean the same as `cpu`: compare `Need.gpu`.
    """
    apart = ["passive", "schedule"]
    if config.passive.play_share:  # Then the passive agent steers it.
        apart = []
    elif config.collector.name == "dask":  # Another job's fork would interrupt the actors.
        apart = ["passive"]
    return config.digest(without=(*apart, "output_dir", "trainer.device"))


def seedless_key(config: Config) -> str:
    return config.digest(without=("seed", "output_dir", "schedule.fork_from", "trainer.device"))


def make_tasks(entries: Sequence[Entry], resources: Resources) -> list[Task]:
    """A family shares an active agent. A task is one family, or several that differ only in their seed."""
    if not entries[0].job.config.sweep.group:
        return [[[entry]] for entry in entries]
    families = [
        family
        for kin in group_by(entries, lambda entry: (trunk_key(entry.job.config), entry.need.gpu))
        for family in _split(kin, _room(kin[0], resources))
    ]
    tasks: list[Task] = []
    alike = group_by(families, lambda family: tuple((seedless_key(e.job.config), e.need.gpu) for e in family))
    for seeds in alike:
        first, size = seeds[0], 1
        if all(entry.need.stacks for entry in first):
            slots = 1 if resources.requested else max(1, resources.cores // _threads(entries))
            most = min(MAX_STACK, MAX_JOBS_PER_TASK // len(first))
            if first[0].need.gpu:  # One stack can fill a GPU. Each of its environments needs a core.
                slots, most, room = resources.gpus, min(most, resources.cores), _room(first[0], resources)
            else:
                room = _room(first[0], resources) // slots
            size = max(
                1, min(most, (room - PROCESS_BYTES) // _bytes(first), math.ceil(len(families) / slots))
            )
        count = math.ceil(len(seeds) / size)
        tasks += [
            seeds[index * len(seeds) // count : (index + 1) * len(seeds) // count] for index in range(count)
        ]
    return tasks


def count_workers(tasks: Sequence[Task], resources: Resources) -> int:
    """As many as the cores allow, and as fit in memory even if the largest tasks meet."""
    entries = [entry for task in tasks for family in task for entry in family]
    workers = min(len(tasks), resources.cores // _threads(entries))
    sizes = sorted((PROCESS_BYTES + sum(map(_bytes, task)) for task in tasks), reverse=True)
    host = resources.free
    if any(entry.need.gpu for entry in entries):
        gpus = 1 if ":" in entries[0].job.config.trainer.device else resources.gpus
        workers = min(workers, gpus * max(1, int(GPU_SHARE * resources.gpu_memory) // sizes[0]))
        workers = min(workers, host // HOST_BYTES_FOR_GPU, resources.cores // max(map(len, tasks)))
    if not all(entry.need.gpu and not entry.need.packed for entry in entries):
        while sum(sizes[:workers]) > host:
            workers -= 1
    return max(1, workers)


def disk_bytes(tasks: Sequence[Task]) -> int:
    """On the high side: replays are counted at their size in memory."""
    total = 0
    for family in (family for task in tasks for family in task):
        for branch in group_by(family, lambda entry: entry.job.config.schedule.plain()):
            total += max(max(entry.need.shared, entry.need.recorded) for entry in branch)
        for job, need in family:
            # Weights exist twice while a checkpoint is replaced. The rest is results and their copies.
            total += 2 * (need.own + need.weights) + 4000 * job.config.trainer.iterations + 2**16
    return total


def _split(kin: Family, room: int) -> list[Family]:
    families: list[Family] = [[]]
    for entry in sorted(kin, key=lambda entry: entry.job.config.schedule.fork_iteration or 0):
        last = families[-1]
        if last and (len(last) == MAX_VARIANTS or PROCESS_BYTES + _bytes([*last, entry]) > room):
            families.append([])
        families[-1].append(entry)
    return families


def _bytes(family: Family) -> int:
    return max(entry.need.shared for entry in family) + sum(entry.need.own for entry in family)


def _room(entry: Entry, resources: Resources) -> int:
    on_device = entry.need.gpu and not entry.need.packed
    return int(GPU_SHARE * resources.gpu_memory) if on_device else resources.free


def _threads(entries: Iterable[Entry]) -> int:
    """The most cores that a job keeps busy, with the workers that it starts."""
    configs = (entry.job.config for entry in entries)
    return max(
        (c.trainer.threads or 1) + (0 if c.collector.address else c.collector.workers or 0) for c in configs
    )
