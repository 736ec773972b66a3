"""SIGINT and SIGTERM wait for the end of the step, so that the run can be saved first."""

import signal
import threading
from types import FrameType
from typing import Any, Self


class StopRequest:
    def __init__(self) -> None:
        self.signal: signal.Signals | None = None
        self._handlers: dict[signal.Signals, Any] = {}

    def __enter__(self) -> Self:
        if threading.current_thread() is threading.main_thread():  # no other may handle signals
            self._handlers = {kind: signal.signal(kind, self._receive) for kind in (signal.SIGINT, signal.SIGTERM)}
        return self

    def __exit__(self, *exception: object) -> None:
        for kind, handler in self._handlers.items():
            signal.signal(kind, signal.SIG_DFL if handler is None else handler)

    def exception(self) -> BaseException:
        """What the signal would have done."""
        return KeyboardInterrupt() if self.signal == signal.SIGINT else SystemExit(128 + signal.SIGTERM)

    def _receive(self, kind: int, frame: FrameType | None) -> None:
        # A repeated signal changes nothing: `timeout` and job schedulers send one to the process and one to its group.
        self.signal = self.signal or signal.Signals(kind)
