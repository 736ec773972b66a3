"""The record of a run for programs: metrics.jsonl, and TensorBoard's event files if tensorboardX is installed."""

import importlib.util
import json
import os
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from seq2seq.kernels import to_host
from seq2seq.nn.module import Module


class Metrics:
    def __init__(self, path: Path, tensorboard: Path, keep_bytes: int, step: int) -> None:
        """What was written after the checkpoint being resumed is dropped, since those steps are about to be redone."""
        self._file = path.open("ab", buffering=0)
        self._file.truncate(min(keep_bytes, self._file.tell()))
        self._board = _TensorBoard(tensorboard, step) if importlib.util.find_spec("tensorboardX") else None

    def write(self, event: str, step: int, /, **values: object) -> None:
        self._file.write(json.dumps({"event": event, "step": step, **values}, allow_nan=False).encode() + b"\n")
        if self._board:
            self._board.add_scalars(event, step, values)

    def write_weights(self, step: int, network: Module) -> None:
        if self._board:
            self._board.add_histograms(step, network)

    def flush(self) -> int:
        """Put all that was written on the disk, and return its size."""
        os.fsync(self._file.fileno())
        return os.fstat(self._file.fileno()).st_size

    def close(self) -> None:
        self._file.close()
        if self._board:
            self._board.close()


class _TensorBoard:
    """Below tensorboardX's SummaryWriter, whose background thread would hide a full disk and then block."""

    def __init__(self, folder: Path, step: int) -> None:
        # Where PyTorch is installed, tensorboardX would import it for one type hint: 200 MB, and two seconds.
        hidden = sys.modules.setdefault("torch", None) is None  # type: ignore[arg-type]
        try:
            from tensorboardX import event_file_writer, summary
            from tensorboardX.proto import event_pb2
        finally:
            if hidden:
                del sys.modules["torch"]

        folder.mkdir(exist_ok=True)
        self._summary, self._events = summary, event_pb2
        self._writer = event_file_writer.EventsWriter(str(folder.absolute() / "events"), f".{os.getpid()}")
        # Tells TensorBoard to forget the later steps of earlier files.
        self._add(step + 1, session_log=event_pb2.SessionLog(status=event_pb2.SessionLog.START))

    def add_scalars(self, event: str, step: int, values: Mapping[str, object]) -> None:
        for name, value in values.items():
            if isinstance(value, int | float):
                self._add(step, summary=self._summary.scalar(f"{event}/{name}", value))
        self._writer.flush()

    def add_histograms(self, step: int, network: Module) -> None:
        for name, parameter in network.parameters().items():
            values = to_host(parameter._data).reshape(-1)
            sample = values[:: len(values) // 10_000 * 2 + 1]  # an odd stride, so that it meets every column
            self._add(step, summary=self._summary.histogram(f"weights/{name}", sample.astype(float), bins=32))
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()

    def _add(self, step: int, **content: object) -> None:
        self._writer.write_event(self._events.Event(wall_time=time.time(), step=step, **content))
