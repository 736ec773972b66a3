"""A clock that stands still while the process is suspended.

The system's monotonic clock runs on during SIGSTOP, Ctrl-Z, a paused container and, on some systems, a laptop's sleep.
Nothing announces these to the process, so a thread reads the clock several times a second. A long gap between two
readings, in which the process used no processor time either, was a suspension. A long step or validation makes no
such gap: either the thread keeps reading, or the work holds the interpreter's lock and uses processor time.
"""

import threading
import time
from typing import Self

_INTERVAL = 0.1  # seconds between the thread's readings
_MIN_SUSPENSION = 1.0  # seconds; a shorter gap may just mean that the machine is busy


class Clock:
    """The clock counts from its creation. It detects suspensions only inside a `with` block."""

    def __init__(self) -> None:
        self._seconds = 0.0
        self._last_wall_time, self._last_processor_time = time.monotonic(), time.process_time()
        self._lock, self._closed = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._watch, name="s2s-clock", daemon=True)
        self._watched = False

    def __enter__(self) -> Self:
        try:
            self._thread.start()
        except RuntimeError:  # The system allows no more threads, so the clock counts all time.
            return self
        self._watched = True
        return self

    def __exit__(self, *details: object) -> None:
        self._closed.set()
        if self._watched:
            self._thread.join()
        self._watched = False

    def seconds(self) -> float:
        """Return the time that the process has been awake since the clock was made."""
        with self._lock:
            wall_time, processor_time = time.monotonic(), time.process_time()
            elapsed, busy = wall_time - self._last_wall_time, processor_time - self._last_processor_time
            self._last_wall_time, self._last_processor_time = wall_time, processor_time
            suspended = self._watched and elapsed - busy > _MIN_SUSPENSION
            self._seconds += busy if suspended else elapsed
            return self._seconds

    def _watch(self) -> None:
        while not self._closed.wait(_INTERVAL):
            self.seconds()
