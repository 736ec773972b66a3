"""SIGINT, SIGTERM and SIGUSR1 are held back until the run has been saved."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any, Self


class Stopped(BaseException):
    """A signal has asked the run to stop, and the run is saved."""


class StopRequest:
    """Inside a `with` block, a signal to stop is only noted in `signal`. It takes effect when the block ends."""

    def __init__(self, raise_on_exit: bool = True) -> None:
        """Without `raise_on_exit`, the signal has no effect even when the block ends."""
        self.signal: signal.Signals | None = None
        self._raise_on_exit = raise_on_exit
        self._previous_handlers: dict[signal.Signals, Any] = {}
        self._interrupting = False

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():  # Python lets no other thread handle signals
            self._previous_handlers = {kind: signal.signal(kind, self._receive) for kind in _stop_signals()}
        return self

    def __exit__(self, error_type: type[BaseException] | None, *details: object) -> None:
        for kind, handler in self._previous_handlers.items():
            signal.signal(kind, signal.SIG_DFL if handler is None else handler)
        if self.signal and self._raise_on_exit and error_type is None:
            if self.signal == signal.SIGINT:
                raise KeyboardInterrupt from None
            raise SystemExit(128 + self.signal) from None

    @contextmanager
    def interrupting(self) -> Iterator[None]:
        """Wrap work that may be cut short because the run is already saved. Here a signal raises Stopped at once."""
        self._interrupting = True
        try:
            if self.signal:
                raise Stopped
            yield
        finally:
            self._interrupting = False

    def _receive(self, kind: int, frame: FrameType | None) -> None:
        # A repeated signal changes nothing: `timeout` and job schedulers send one to the process and one to its group.
        if self.signal is None:
            self.signal = signal.Signals(kind)
            if self._interrupting:
                raise Stopped


def _stop_signals() -> list[signal.Signals]:
    """Return the signals that stop a run.

    Open MPI kills its ranks soon after SIGINT or SIGTERM, but it passes SIGUSR1 on and leaves them time to save.
    """
    kinds = [signal.SIGINT, signal.SIGTERM]
    # Windows has no SIGUSR1, and a program that has its own handler for it means something else by it.
    if hasattr(signal, "SIGUSR1") and not callable(signal.getsignal(signal.SIGUSR1)):
        kinds.append(signal.SIGUSR1)
    return kinds
