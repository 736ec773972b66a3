"""SIGINT, SIGTERM and SIGUSR1 wait until the run has been saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, Self


class StopRequest:
    """Holds the signals back inside a `with` block, and does at its end what they would have done."""

    def __init__(self, deferred: bool = True) -> None:
        """If they are not `deferred`, they are only noted."""
        self._deferred = deferred
        self.signal: signal.Signals | None = None
        self._handlers: dict[signal.Signals, Any] = {}
        self._at_once = False

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():  # no other may handle signals
            self._handlers = {kind: signal.signal(kind, self._receive) for kind in _stopping_signals()}
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        for kind, handler in self._handlers.items():
            signal.signal(kind, signal.SIG_DFL if handler is None else handler)
        if self.signal and self._deferred and failure is None:
            raise (KeyboardInterrupt() if self.signal == signal.SIGINT else SystemExit(128 + self.signal)) from None

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """For work that may be cut short, since all is saved: here a signal raises Stopped."""
        self._at_once = True
        try:
            if self.signal:
                raise Stopped
            yield
        finally:
            self._at_once = False

    def _receive(self, kind: int, frame: FrameType | None) -> None:
        # A repeated signal changes nothing: `timeout` and job schedulers send one to the process and one to its group.
        if self.signal is None:
            self.signal = signal.Signals(kind)
            if self._at_once:
                raise Stopped


def _stopping_signals() -> list[signal.Signals]:
    """Open MPI kills its ranks soon after SIGINT or SIGTERM, but passes SIGUSR1 on and leaves them time to save."""
    kinds = [signal.SIGINT, signal.SIGTERM]
    # Windows has no SIGUSR1, and a program that has its own handler for it means something else by it.
    if hasattr(signal, "SIGUSR1") and not callable(signal.getsignal(signal.SIGUSR1)):
        kinds.append(signal.SIGUSR1)
    return kinds


class Stopped(BaseException):
    """The run has been saved, and is to end."""
