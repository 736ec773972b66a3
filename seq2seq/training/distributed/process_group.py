"""Communication among the ranks that train one model together.

Every method of a group is collective: all ranks have to call it, in the same order.
"""

import os
import socket
import sys
import threading
import time
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from copy import deepcopy
from typing import Any, TypeVar, cast

from seq2seq import kernels, machine
from seq2seq.errors import InputError, needs_extra
from seq2seq.kernels import Array

Value = TypeVar("Value")

_HOW_TO_TRAIN_ALONE = f"To train in this one process instead, set {machine.NO_MPI}=1."
# On MPI_Abort the launcher drops the output that it has not forwarded yet, and MPI has no way to wait for that.
_FORWARDING_SECONDS = 2


class CollectiveMemoryError(MemoryError):
    """One rank has run out of memory, and all ranks know it."""


# All ranks raise one of these at the same point, so they are still in step afterwards.
COLLECTIVE_ERRORS = (FloatingPointError, CollectiveMemoryError)


class ProcessGroup:
    """A group of one rank, which is the usual case. The subclasses connect several."""

    rank = 0
    size = 1
    local_rank = 0  # among the ranks on this host
    local_size = 1  # the number of ranks on this host
    ranks_sharing_cores = 1  # the number of those that may run on this rank's cores, itself included

    def broadcast(self, value: Value | None) -> Value:
        """Return rank 0's value on every rank. The others pass None."""
        return cast(Value, self.gather(value)[0])

    def gather(self, value: Value) -> list[Value]:
        """Return the values of all ranks, in their order, on every rank."""
        return [value]

    def all_reduce(self, array: Array) -> None:
        """Replace the array's values by their sum over all ranks."""

    def private_copy(self, value: Value) -> Value:
        """Return a broadcast value in a form that this rank may change without affecting the others."""
        return value

    def for_devices(self, devices: int) -> Sequence["ProcessGroup"]:
        """Return the ranks that this process runs when it is given so many devices: one thread for each."""
        return ThreadGroup.of(devices) if devices > 1 else [self]

    @contextmanager
    def aborting_on_error(self, *collective_errors: type[Exception]) -> Iterator[None]:
        """Wrap work that the other ranks wait for, so that a failure ends them too instead of leaving them hanging.

        The `collective_errors` pass through, since every rank raises them.
        """
        try:
            yield
        except collective_errors:
            raise
        except BaseException:
            self._abort()
            raise

    def _abort(self) -> None:
        """End the other ranks, of which this group has none."""


class MPIGroup(ProcessGroup):
    """The processes that mpiexec or srun has started."""

    def __init__(self, launched: int) -> None:
        """Connect to the other ranks. `launched` is their number according to the launcher."""
        try:
            with needs_extra("mpi", f"Training on {launched} ranks, as this launcher asks,"):
                from mpi4py import MPI
                from mpi4py.util import pkl5
        except InputError as error:
            raise InputError(f"{error}\n{_HOW_TO_TRAIN_ALONE}") from None
        except RuntimeError as error:
            reason = str(error).partition("\n")[0]
            raise InputError(
                f"mpi4py cannot start ({reason}). Load your cluster's MPI, or run: pip install mpich\n"
                f"{_HOW_TO_TRAIN_ALONE}"
            ) from None
        self._mpi, self._world = MPI, MPI.COMM_WORLD
        self._large_messages = pkl5.Intracomm(self._world)  # a model may exceed the 2 GB of an ordinary message
        self.rank, self.size = self._world.rank, self._world.size
        if self.size != launched:
            raise InputError(
                f"The launcher started {launched} ranks, but MPI knows of {self.size}, so each would train alone. Use "
                "the mpiexec of the MPI that mpi4py loads; with srun, name its interface: --mpi=pmix for Open MPI, or "
                f"--mpi=pmi2 for MPICH.\n{_HOW_TO_TRAIN_ALONE}"
            )
        self._find_local_ranks()

    def broadcast(self, value: Value | None) -> Value:
        return cast(Value, self._large_messages.bcast(value))

    def gather(self, value: Value) -> list[Value]:
        return self._world.allgather(value)

    def all_reduce(self, array: Array) -> None:
        on_host = kernels.to_host(array)
        self._world.Allreduce(self._mpi.IN_PLACE, on_host)
        if on_host is not array:
            kernels.copy_into(array, on_host)

    def for_devices(self, devices: int) -> Sequence[ProcessGroup]:
        """Return just this rank. Under MPI, the ranks of a host divide the devices among them."""
        return [self]

    def _find_local_ranks(self) -> None:
        host = socket.gethostname()
        cores = os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else {0}
        hosts, all_cores = zip(*self.gather((host, cores)), strict=True)
        local_ranks = [rank for rank in range(self.size) if hosts[rank] == host]
        self.local_rank, self.local_size = local_ranks.index(self.rank), len(local_ranks)
        self.ranks_sharing_cores = sum(not cores.isdisjoint(all_cores[rank]) for rank in local_ranks)

    def _abort(self) -> None:
        sys.stderr.write(traceback.format_exc())
        sys.stderr.flush()
        time.sleep(_FORWARDING_SECONDS)
        self._world.Abort(1)


class ThreadGroup(ProcessGroup):
    """The threads of one process, each of which drives a device."""

    def __init__(self, rank: int, slots: list[Any], barrier: threading.Barrier) -> None:
        """All ranks share `slots`, which has a place for each one's value in `gather`."""
        self.rank = self.local_rank = rank
        self.size = self.local_size = len(slots)
        self._slots, self._barrier = slots, barrier

    @classmethod
    def of(cls, size: int) -> list["ThreadGroup"]:
        """Return every rank's view of a new group."""
        slots, barrier = [None] * size, threading.Barrier(size)
        return [cls(rank, slots, barrier) for rank in range(size)]

    def gather(self, value: Value) -> list[Value]:
        self._slots[self.rank] = value
        self._barrier.wait()
        values = list(self._slots)
        self._barrier.wait()  # no rank may fill its slot again before all have read it
        return values

    def all_reduce(self, array: Array) -> None:
        """Reduce-scatter, then all-gather: rank r sums part r of all arrays, and then copies the other parts."""
        arrays, kernel_set = self.gather(array), kernels.of(array)
        part_size = -(-len(array) // self.size)
        parts = [slice(rank * part_size, (rank + 1) * part_size) for rank in range(self.size)]
        own_part = parts[self.rank]
        for other in arrays:
            if other is not array:
                kernel_set.add_scaled(kernel_set.asarray(other[own_part]), 1.0, array[own_part])
        self._barrier.wait()
        for other, part in zip(arrays, parts, strict=True):
            if other is not array:
                kernels.copy_into(array[part], other[part])
        self._barrier.wait()

    def private_copy(self, value: Value) -> Value:
        return deepcopy(value)

    def _abort(self) -> None:
        self._barrier.abort()


def launched_group() -> ProcessGroup:
    """Return the ranks that a launcher such as mpiexec has started, or a group of one if there is no launcher."""
    _, launched = machine.launch()
    return MPIGroup(launched) if launched > 1 else ProcessGroup()


def raise_first(failures: Iterable[BaseException | None]) -> None:
    """Raise the first of the ranks' gathered errors, if there is one. So all ranks raise the same."""
    for failure in failures:
        if failure is not None:
            raise failure
