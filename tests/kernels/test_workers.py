import threading
import time

import pytest

from seq2seq import InputError
from seq2seq.kernels import Workers
from seq2seq.kernels.workers import stop_if_abandoned


def test_tasks_run_side_by_side_and_come_back_in_order():
    together = threading.Barrier(3, timeout=30)
    assert Workers(3).map(lambda n: (together.wait(), n * n)[1], range(6)) == [0, 1, 4, 9, 16, 25]


def test_a_failure_waits_for_the_tasks_under_way_and_starts_no_more():
    together, done = threading.Barrier(2, timeout=30), []

    def task(n):
        together.wait()
        if n == 1:
            raise MemoryError
        time.sleep(0.2)
        done.append(n)

    with pytest.raises(MemoryError):
        Workers(2).map(task, range(4))
    assert done == [0]


def test_a_thread_that_cannot_start_is_an_error_and_no_hang(monkeypatch):
    real, started = threading.Thread.start, []

    def start(thread):
        if started:
            raise RuntimeError("can't start new thread")
        started.append(thread)
        real(thread)

    monkeypatch.setattr(threading.Thread, "start", start)
    workers = Workers(4)
    with pytest.raises(InputError, match="Lower --threads"):
        workers.warm_up()
    workers._pool().shutdown()


def test_a_job_beside_the_block_has_ended_after_it_and_its_failure_is_raised():
    together, workers, done = threading.Barrier(2, timeout=30), Workers(2), []
    with workers.beside(lambda n: (together.wait(), time.sleep(0.05), done.append(n)), 7):
        together.wait()
        assert workers.map(abs, [-1, -2, -3]) == [1, 2, 3]
    assert done == [7]
    with pytest.raises(ZeroDivisionError), workers.beside(lambda n: 1 / n, 0):
        pass


def test_a_failure_ends_the_tasks_that_look_out_for_it():
    together, ended = threading.Barrier(2, timeout=30), []

    def task(n):
        together.wait()
        if n:
            raise KeyboardInterrupt
        for _ in range(3000):
            stop_if_abandoned()
            time.sleep(0.01)
        ended.append(n)

    with pytest.raises(KeyboardInterrupt):
        Workers(2).map(task, range(2))
    assert not ended
    stop_if_abandoned()
