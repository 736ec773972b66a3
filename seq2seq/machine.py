"""How many cores and how much memory this process may use, which in a container is less than the machine has."""

import math
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

_MEMBERSHIP = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")
NO_MPI = "S2S_NO_MPI"
_OPEN_MPI = ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE")
_PMI = ("PMI_RANK", "PMI_SIZE")  # from the mpiexec of MPICH and Intel MPI, and from srun --mpi=pmi2
_SRUN = ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS")  # SLURM_NTASKS would not do: a batch script has it too


def launch() -> tuple[int, int]:
    """Return this process's rank and the number of ranks, as its launcher tells them. With no launcher, 0 and 1."""
    if os.environ.get(NO_MPI, "") not in ("", "0"):
        return 0, 1
    launchers = [_OPEN_MPI]
    if not in_slurm_shell():
        launchers += [_PMI, _SRUN]
    elif "MPI_LOCALRANKID" in os.environ:  # Only mpiexec sets this, so PMI's variables are not the shell's.
        launchers += [_PMI]
    for names in launchers:
        rank, size = (os.environ.get(name, "0") for name in names)
        if rank.isdecimal() and size.isdecimal() and int(size):
            return int(rank), int(size)
    return 0, 1


def in_slurm_shell() -> bool:
    """Tell whether this process was started from the shell of `srun --pty`, so that no other task runs it.

    Everything that starts from that shell inherits its variables. So the task that Slurm names has to be another
    process, and has to have the terminal: the tasks of a further srun from that shell have none.
    """
    if "SLURM_PTY_PORT" not in os.environ:
        return False
    task = os.environ.get("SLURM_TASK_PID", "")
    if not task.isdecimal():
        return True
    import psutil

    try:
        return int(task) != os.getpid() and psutil.Process(int(task)).terminal() is not None
    except psutil.Error:  # A container may hide the task.
        return False


def unbound_cores() -> int:
    """Return what `usable_cores` would be if no launcher had bound this process to some of the cores."""

    def unbind() -> int:
        # On Linux this changes only the calling thread, and the kernel keeps it within the control group's cores.
        if hasattr(os, "sched_setaffinity"):
            with suppress(OSError):
                os.sched_setaffinity(0, range(os.sysconf("SC_NPROCESSORS_CONF")))
        return usable_cores()

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(unbind).result()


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
        limits += _memory_limits(group)
    return int(min(limits))


def free_memory(limit: int | None) -> int:
    """Return the bytes left before this process reaches `limit` (by default all that it may use) or `ulimit -v`."""
    import psutil

    process = psutil.Process()
    used = process.memory_info()
    if limit:
        free = limit - used.rss
    else:
        free = min(usable_memory() - used.rss, psutil.virtual_memory().available, *_free_in_control_groups())
    if hasattr(psutil, "RLIMIT_AS") and (space := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
        free = min(free, space - used.vms)
    return int(free)


def _memory_limits(group: Path) -> list[int]:
    """Past memory.high a process is not killed, but is slowed to a crawl, so that is a limit too."""
    limits = [n for name in ("memory.max", "memory.high", "memory.limit_in_bytes") for n in _numbers(group / name)]
    # Version 1 also tells the limit of ancestors that a container cannot see.
    return limits + _memory_statistics(group, "hierarchical_memory_limit")


def _free_in_control_groups() -> Iterator[int]:
    """Yield the bytes left under each limit. A group's usage includes this process and the groups below it."""
    for group in _control_groups("memory"):
        # The page cache counts as used, but the kernel gives it up when memory is needed.
        if usage := _numbers(group / "memory.current"):
            cache = _memory_statistics(group, "active_file", "inactive_file")
        elif usage := _numbers(group / "memory.usage_in_bytes"):
            cache = _memory_statistics(group, "total_active_file", "total_inactive_file")
        else:
            continue
        yield from (limit - max(usage[0] - sum(cache), 0) for limit in _memory_limits(group))


def _memory_statistics(group: Path, *names: str) -> list[int]:
    """Return those of these values that the group's memory.stat has."""
    try:
        rows = [line.partition(" ") for line in (group / "memory.stat").read_text().splitlines()]
    except OSError:
        return []
    return [int(value) for name, _, value in rows if name in names]


def _control_groups(controller: str) -> Iterator[Path]:
    """Yield this process's Linux control groups (version 1 or 2) and their ancestors. Any of them may set a limit."""
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controllers, name = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(name.lstrip("/"))
            yield from (_CGROUPS / controllers / ancestor for ancestor in (group, *group.parents))


def _numbers(*files: Path) -> list[int]:
    """Return the numbers in these files, or none if a file is absent or says that there is no limit ("max", or -1)."""
    try:
        words = [word for file in files for word in file.read_text().split()]
    except OSError:
        return []
    return [int(word) for word in words] if all(word.isdigit() for word in words) else []
