"""Event files for TensorBoard, written with the optional package tensorboardX."""

import os
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from seq2seq.autodiff.tensor import array_of
from seq2seq.kernels import to_host
from seq2seq.nn.module import Module

_HIDING_TORCH = threading.Lock()  # two runs in threads may start at once


class TensorBoardWriter:
    """Writes each event at once. The background thread of a SummaryWriter would hide a full disk, and then block."""

    def __init__(self, folder: Path, step: int) -> None:
        """Start a new event file, for a run that continues from `step`."""
        with _torch_hidden():
            from tensorboardX import event_file_writer, summary
            from tensorboardX.proto import event_pb2

        folder.mkdir(exist_ok=True)
        self._summary, self._events = summary, event_pb2
        self._writer = event_file_writer.EventsWriter(str(folder.absolute() / "events"), f".{os.getpid()}")
        # This tells TensorBoard to forget what earlier files say about later steps.
        self._add(step + 1, session_log=event_pb2.SessionLog(status=event_pb2.SessionLog.START))

    def add_scalars(self, event: str, step: int, values: Mapping[str, object]) -> None:
        for name, value in values.items():
            if isinstance(value, int | float):
                self._add(step, summary=self._summary.scalar(f"{event}/{name}", value))
        self._writer.flush()

    def add_histograms(self, step: int, network: Module) -> None:
        for name, parameter in network.parameters().items():
            values = to_host(array_of(parameter)).reshape(-1)
            # A sample of a few thousand values is enough. Its stride is odd, so that it meets every column.
            sample = values[:: len(values) // 10_000 * 2 + 1]
            self._add(step, summary=self._summary.histogram(f"weights/{name}", sample.astype(float), bins=32))
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()

    def _add(self, step: int, **content: object) -> None:
        self._writer.write_event(self._events.Event(wall_time=time.time(), step=step, **content))


@contextmanager
def _torch_hidden() -> Iterator[None]:
    """Make `import torch` fail, unless it has been imported already.

    tensorboardX would import it for one type hint, which costs 200 MB and two seconds.
    """
    with _HIDING_TORCH:
        is_hidden = sys.modules.setdefault("torch", None) is None  # type: ignore[arg-type]
        try:
            yield
        finally:
            if is_hidden:
                del sys.modules["torch"]
