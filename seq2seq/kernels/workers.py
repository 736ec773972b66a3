"""Threads that each run kernels on a share of the work."""

import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import numpy as np

from seq2seq import machine
from seq2seq.errors import InputError, memory_errors
from seq2seq.kernels.reference import Array
from seq2seq.kernels.sets import active, on_devices

Task = TypeVar("Task")
Result = TypeVar("Result")


class Workers:
    """The calling thread and `count - 1` others. Kernels release the interpreter's lock, so they run in parallel."""

    def __init__(self, count: int) -> None:
        self.count = count
        self._pools: dict[int, ThreadPoolExecutor] = {}  # by process, since a fork copies a pool but not its threads
        if active().uses_blas:
            _blas()  # now, because looking for it takes locks that a fork during a translation would leave held

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """The results in order. If a task raises, no more are begun, and those under way end before this does."""
        results: dict[int, Result] = {}
        failures: list[BaseException] = []
        waiting = list(reversed(range(len(tasks))))

        def take() -> Iterator[int]:
            while True:
                try:
                    yield waiting.pop()
                except IndexError:
                    return

        def work() -> None:
            try:
                # A run that diverges is reported by those who check its results, not by NumPy's warnings.
                with np.errstate(over="ignore", invalid="ignore"), memory_errors():
                    for index in take():
                        results[index] = function(tasks[index])
            except BaseException as error:
                waiting.clear()
                failures.append(error)

        helpers = min(self.count, len(tasks)) - 1
        with _blas_threads(1 if helpers else self.count):
            try:
                futures = [self._pool().submit(work) for _ in range(helpers)]
            except RuntimeError as error:
                waiting.clear()
                raise InputError(
                    f"The system does not allow {self.count} threads ({error}). Lower --threads."
                ) from None
            work()
            wait([future for future in futures if not future.cancel()])
        if failures:
            try:
                raise failures[0]
            finally:
                failures.clear()  # or the exception and this frame would keep each other, and their arrays, alive
        return [results[index] for index in range(len(tasks))]

    def _pool(self) -> ThreadPoolExecutor:
        if (process := os.getpid()) not in self._pools:
            self._pools.setdefault(process, ThreadPoolExecutor(max(1, self.count - 1), thread_name_prefix="s2s"))
        return self._pools[process]

    def warm_up(self) -> None:
        """Start every thread and have it multiply, all at once.

        OpenBLAS ends the process if it cannot get its buffers, so it has to get them while memory is plentiful.
        """
        together = threading.Barrier(self.count)
        factor, *outs = np.zeros((self.count + 1, 384, 384), np.float32)

        def multiply(out: Array) -> None:
            together.wait()
            active().matmul(factor, factor, out)

        try:
            self.map(multiply, outs)
        finally:
            together.abort()  # or, if a thread could not start, the others would wait for it for ever


def workers_for(device: str, threads: int | None) -> Workers:
    """A thread for each core, or one for each device."""
    return Workers(threads or machine.usable_cores() if device == "cpu" else len(on_devices(device)))


def _blas_threads(count: int) -> AbstractContextManager[object]:
    """Many tasks with one BLAS thread each, or one task with many: both at once would fight over the cores."""
    limit: AbstractContextManager[object] = _blas().limit(limits=count) if active().uses_blas else nullcontext()
    return limit


@functools.cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
