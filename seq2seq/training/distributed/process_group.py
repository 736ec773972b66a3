"""The replicas that train one model together: MPI's ranks, or a thread for each GPU. Usually there is just one.

Every method here has to be called by all members, in the same order.
"""

import os
import socket
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from seq2seq import kernels, machine
from seq2seq.errors import InputError, needs_extra
from seq2seq.kernels import Array

Value = TypeVar("Value")

_ALONE = f"To train in this one process instead, set {machine.NO_MPI}=1."
# On MPI_Abort the launcher drops the output that it has not forwarded yet, and MPI has no way to wait for that.
_FORWARDING_SECONDS = 2


class ProcessGroup:
    rank, size = 0, 1
    rank_on_host = 0
    sharing_cores = on_host = 1  # members, this one included

    def broadcast(self, value: Value | None) -> Value:
        """The leader's value, to all."""
        return self.gather(value)[0]  # type: ignore[return-value]

    def gather(self, value: Value) -> list[Value]:
        """Everyone's value, to all."""
        return [value]

    def all_reduce(self, array: Array) -> None:
        """Replace it by the sum of everyone's."""

    @contextmanager
    def together(self, *shared: type[Exception]) -> Iterator[None]:
        """Around work that the others wait for. If it fails, but for an error that is `shared`, the whole team ends."""
        try:
            yield
        except shared:
            raise
        except BaseException:
            self._abort()
            raise

    def _abort(self) -> None:
        """Alone, there is nobody to tell."""


class MPIGroup(ProcessGroup):
    def __init__(self, launched: int) -> None:
        try:
            with needs_extra("mpi", f"Training on {launched} ranks, as this launcher asks,"):
                from mpi4py import MPI
                from mpi4py.util import pkl5
        except InputError as error:
            raise InputError(f"{error}\n{_ALONE}") from None
        except RuntimeError as error:
            reason = str(error).partition("\n")[0]
            raise InputError(
                f"mpi4py cannot start ({reason}). Load your cluster's MPI, or run: pip install mpich\n{_ALONE}"
            ) from None
        self._mpi, self._world = MPI, MPI.COMM_WORLD
        self._large = pkl5.Intracomm(self._world)  # whose messages may pass 2 GB
        self.rank, self.size = self._world.rank, self._world.size
        if self.size != launched:
            raise InputError(
                f"The launcher started {launched} ranks, but MPI knows of {self.size}, so each would train alone. Use "
                "the mpiexec of the MPI that mpi4py loads; with srun, name its interface: --mpi=pmix for Open MPI, or "
                f"--mpi=pmi2 for MPICH.\n{_ALONE}"
            )
        host, cores = socket.gethostname(), os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else {0}
        neighbours = {rank: theirs for rank, (name, theirs) in enumerate(self.gather((host, cores))) if name == host}
        self.rank_on_host, self.on_host = list(neighbours).index(self.rank), len(neighbours)
        self.sharing_cores = sum(bool(cores & theirs) for theirs in neighbours.values())

    def broadcast(self, value: Value | None) -> Value:
        return self._large.bcast(value)  # type: ignore[no-any-return]

    def gather(self, value: Value) -> list[Value]:
        return self._world.allgather(value)

    def all_reduce(self, array: Array) -> None:
        fetched = kernels.to_host(array)
        self._world.Allreduce(self._mpi.IN_PLACE, fetched)
        if fetched is not array:
            kernels.copy_into(array, fetched)

    def _abort(self) -> None:
        sys.stderr.write(traceback.format_exc())
        sys.stderr.flush()
        time.sleep(_FORWARDING_SECONDS)
        self._world.Abort(1)


class ThreadGroup(ProcessGroup):
    """One member of several in this process."""

    def __init__(self, rank: int, values: list[Any], barrier: threading.Barrier) -> None:
        self.rank, self.size, self._values, self._barrier = rank, len(values), values, barrier
        self.rank_on_host, self.on_host = rank, self.size

    @classmethod
    def of(cls, size: int) -> list["ThreadGroup"]:
        values, barrier = [None] * size, threading.Barrier(size)
        return [cls(rank, values, barrier) for rank in range(size)]

    def gather(self, value: Value) -> list[Value]:
        self._values[self.rank] = value
        self._barrier.wait()
        values = list(self._values)
        self._barrier.wait()
        return values

    def all_reduce(self, array: Array) -> None:
        """Each sums one part of all the arrays, and then fetches the other parts from their owners."""
        arrays, k, length = self.gather(array), kernels.of(array), -(-len(array) // self.size)
        parts = [slice(rank * length, (rank + 1) * length) for rank in range(self.size)]
        for other in arrays:
            if other is not array:
                k.add_scaled(k.asarray(other[parts[self.rank]]), 1.0, array[parts[self.rank]])
        self._barrier.wait()
        for other, part in zip(arrays, parts, strict=True):
            if other is not array:
                kernels.copy_into(array[part], other[part])
        self._barrier.wait()

    def _abort(self) -> None:
        self._barrier.abort()


def launched_group() -> ProcessGroup:
    """That of the launcher which started this process, if one did."""
    _, launched = machine.launch()
    return MPIGroup(launched) if launched > 1 else ProcessGroup()
