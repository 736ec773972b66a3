"""How many cores and how much memory this process may use, which in a container is less than the machine has."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
# MPICH and Intel MPI, Open MPI, and Slurm's srun. SLURM_NTASKS would not do: a batch script has it too.
_LAUNCHERS = [
    ("PMI_RANK", "PMI_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
]


def launch() -> tuple[int, int]:
    """This process's rank, and the number of ranks, by the launcher that started it, if any."""
    for names in _LAUNCHERS:
        rank, size = (os.environ.get(name, "0") for name in names)
        if rank.isdecimal() and size.isdecimal() and int(size):
            return int(rank), int(size)
    return 0, 1


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for group in _control_groups("cpu"):
        quota = _numbers(group / "cpu.max") or _numbers(group / "cpu.cfs_quota_us", group / "cpu.cfs_period_us")
        if quota:
            cores = min(cores, math.ceil(quota[0] / quota[1]))
    return cores


def usable_memory() -> int:
    import psutil

    limits = [psutil.virtual_memory().total]
    for group in _control_groups("memory"):
        limits += _numbers(group / "memory.max") + _numbers(group / "memory.limit_in_bytes")
    return int(min(limits))


def free_memory(limit: int | None) -> int:
    """The bytes left before this process holds `limit`, or all that it may; or reaches `ulimit -v`."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    free = limit - used.rss if limit else min(usable_memory() - used.rss, psutil.virtual_memory().available)
    if hasattr(psutil, "RLIMIT_AS") and (space := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        free = min(free, space - used.vms)
    return int(free)


def _control_groups(controller: str) -> Iterator[Path]:
    """This process's Linux control groups and their ancestors, in versions 1 and 2. Any of them may set a limit."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(name.lstrip("/"))
            yield from (_CGROUPS / controllers / ancestor for ancestor in (group, *group.parents))


def _numbers(*files: Path) -> list[int]:
    """The numbers in these files; none if a file is absent or says that there is no limit ("max", or -1)."""
    try:
        words = [word for file in files for word in file.read_text().split()]
    except OSError:
        return []
    return [int(word) for word in words] if all(word.isdigit() for word in words) else []
