"""The device, and the process-wide settings that training runs under."""

import ctypes
import os
import platform
import resource
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import joblib
import numpy as np
import psutil
import torch
from threadpoolctl import threadpool_limits

from tandemrl.errors import ConfigError


def resolve_device(name: str) -> torch.device:
    if name == "cpu" or (name == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    if not torch.cuda.is_available():
        raise ConfigError(
            f"trainer.device={name}, but torch {torch.__version__} finds no GPU here. "
            "Use trainer.device=cpu, or check the driver and that torch is a CUDA build."
        )
    index = int(name.partition(":")[2] or 0)
    if index >= torch.cuda.device_count():
        raise ConfigError(
            f"trainer.device={name}, but the last GPU here is cuda:{torch.cuda.device_count() - 1}. "
            "Choose that one or an earlier one."
        )
    return torch.device("cuda", index)


def device_name(device: torch.device) -> str:
    return f"{device} ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else "cpu"


def usable_cores() -> int:
    """Within this process's affinity and its container's quota."""
    return joblib.cpu_count()


def free_gpu_memory(device: torch.device) -> int:
    """What other processes leave to this one."""
    return torch.cuda.mem_get_info(device)[0] + torch.cuda.memory_reserved(device)


def host_memory() -> int:
    """The machine's, or less in a container, in a Slurm allocation or under `ulimit`."""
    limits, root = [psutil.virtual_memory().total], Path("/sys/fs/cgroup")
    if (root / "cgroup.controllers").exists():
        group = Path(Path("/proc/self/cgroup").read_text().rpartition("::/")[2].strip())
        files = (root / folder / "memory.max" for folder in (group, *group.parents))
        limits += [
            int(text) for file in files if file.exists() and (text := file.read_text().strip()) != "max"
        ]
    used = psutil.Process().memory_info()
    for kind, taken in ((resource.RLIMIT_AS, used.vms), (resource.RLIMIT_DATA, used.rss)):
        if (limit := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            limits.append(max(0, limit - taken))
    return min(limits)


@contextmanager
def runtime(device: torch.device, threads: int) -> Iterator[None]:
    """Fix the thread counts and choose deterministic float32 kernels, and undo that afterwards."""
    _keep_freed_memory()
    with ExitStack() as stack:
        stack.enter_context(threadpool_limits(1, user_api="blas"))
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(threads)
        # The moments of unused weights decay into denormal numbers, which are slow on many processors.
        stack.callback(torch.set_flush_denormal, False)
        torch.set_flush_denormal(True)
        # A diverged network overflows while it acts. The loss check reports that.
        stack.enter_context(np.errstate(over="ignore", invalid="ignore"))
        if device.type == "cuda":
            os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")
            stack.callback(torch.use_deterministic_algorithms, torch.are_deterministic_algorithms_enabled())
            torch.use_deterministic_algorithms(True)
            cudnn = torch.backends.cudnn.flags(
                enabled=True, benchmark=False, deterministic=True, allow_tf32=False
            )
            stack.enter_context(cudnn)
            stack.enter_context(torch.cuda.device(device))
        yield


def _keep_freed_memory() -> None:
    """Stop glibc from handing each large temporary back to the kernel, and faulting it in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_threshold, 32 * 2**20)
        libc.mallopt(trim_threshold, 512 * 2**20)
