"""A pool of threads that run kernels in parallel."""

import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeVar

import numpy as np

from seq2seq import machine
from seq2seq.errors import InputError, memory_errors
from seq2seq.kernels.reference import Array
from seq2seq.kernels.sets import active, on_devices

Task = TypeVar("Task")
Result = TypeVar("Result")


class _ThreadState(threading.local):
    failures: tuple[Sequence[object], ...] = ()  # of each `map` and `beside` that this thread is working for


_thread = _ThreadState()


@contextmanager
def _working_for(failures: Sequence[object]) -> Iterator[None]:
    outer = _thread.failures
    _thread.failures = (*outer, failures)
    try:
        yield
    finally:
        _thread.failures = outer


def stop_if_abandoned() -> None:
    """End a long task early if the work that it belongs to has failed, as by Ctrl-C."""
    if any(_thread.failures):
        raise CancelledError


class Workers:
    """The calling thread and `count - 1` others. Kernels release the interpreter's lock, so they run in parallel."""

    def __init__(self, count: int) -> None:
        self.count = count
        # Each process has its own pool, since a fork copies a pool but not its threads.
        self._pools: dict[int, ThreadPoolExecutor] = {}
        if active().uses_blas:
            # Find BLAS now: the search takes locks, which a fork during a translation would leave held.
            _blas()

    def map(self, function: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
        """Apply `function` to each task, and return the results in order.

        If a task raises, no more tasks are started. The exception is raised here once those under way have ended.
        """
        results: dict[int, Result] = {}
        failures: list[BaseException] = []
        waiting = iter(range(len(tasks)))  # The threads share it.

        def work() -> None:
            try:
                # The callers check their results and report a run that diverges, so NumPy need not warn.
                with np.errstate(over="ignore", invalid="ignore"), memory_errors(), _working_for(failures):
                    for index in waiting:
                        if failures:
                            break
                        results[index] = function(tasks[index])
            except BaseException as error:
                failures.append(error)

        helpers = min(self.count, len(tasks)) - 1
        with _blas_threads(1 if helpers else self.count):
            try:
                futures = [self._submit(work) for _ in range(helpers)]
            except InputError as error:
                failures.append(error)
                raise
            work()
            if started := [future for future in futures if not future.cancel()]:
                wait(started)
        if failures:
            try:
                raise failures[0]
            finally:
                failures.clear()  # Otherwise the exception and this frame keep each other and their arrays alive.
        return [results[index] for index in range(len(tasks))]

    @contextmanager
    def beside(self, function: Callable[[Task], object], task: Task) -> Iterator[None]:
        """Have one of the other threads apply `function` to the task while this one runs the `with` block.

        A `map` inside the block gets that thread back as soon as it is done.
        """
        failures: list[None] = []

        def work() -> None:
            with _working_for(failures):
                function(task)

        future = self._submit(work)
        try:
            yield
            future.result()
        except BaseException:
            failures.append(None)
            wait([future])
            raise

    def _submit(self, job: Callable[[], Result]) -> Future[Result]:
        try:
            return self._pool().submit(job)
        except RuntimeError as error:
            raise InputError(f"The system does not allow {self.count} threads ({error}). Lower --threads.") from None

    def _pool(self) -> ThreadPoolExecutor:
        if (process := os.getpid()) not in self._pools:
            self._pools.setdefault(process, ThreadPoolExecutor(max(1, self.count - 1), thread_name_prefix="s2s"))
        return self._pools[process]

    def warm_up(self) -> None:
        """Start every thread, and have all of them compute a matrix product at the same time.

        OpenBLAS ends the process if it cannot allocate its buffers, so it must get them while memory is plentiful.
        """
        together = threading.Barrier(self.count)
        factor, *outs = np.zeros((self.count + 1, 384, 384), np.float32)

        def multiply(out: Array) -> None:
            together.wait()
            active().matmul(factor, factor, out)

        try:
            self.map(multiply, outs)
        finally:
            together.abort()  # If a thread could not start, the others would otherwise wait for it for ever.


def workers_for(device: str, threads: int | None) -> Workers:
    """Return workers for a device setting: `threads` (by default one for each core) on a CPU, or one for each GPU."""
    if device == "cpu":
        return Workers(threads or machine.usable_cores())
    return Workers(len(on_devices(device)))


def _blas_threads(count: int) -> AbstractContextManager[object]:
    """Limit BLAS to `count` threads inside a `with` block.

    Parallel tasks get one BLAS thread each, and a lone task gets them all. Both at once would compete for the cores.
    """
    limit: AbstractContextManager[object] = _blas().limit(limits=count) if active().uses_blas else nullcontext()
    return limit


@functools.cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")
