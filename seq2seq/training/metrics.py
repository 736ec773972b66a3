"""The record of a run for programs: metrics.jsonl, and TensorBoard's event files if tensorboardX is installed."""

import importlib.util
import json
import logging
import os
import sys
import threading
import time
from collections.abc import Mapping
from pathlib import Path

from seq2seq.autodiff.tensor import array_of
from seq2seq.kernels import to_host
from seq2seq.nn.module import Module

log = logging.getLogger(__name__)

_HIDING_TORCH = threading.Lock()  # two runs in threads may start at once


class Metrics:
    def __init__(self, path: Path, tensorboard: Path, keep_bytes: int, step: int) -> None:
        """The run resumes from a checkpoint of `step`, at which the file had `keep_bytes`.

        What was written after that checkpoint is dropped, since those steps are about to be redone.
        """
        self._file = path.open("ab", buffering=0)
        content = path.read_bytes() if keep_bytes else b""
        if len(content) < keep_bytes:
            log.warning("%s has been cut off, so some events are lost. Training goes on without them.", path)
        size = _size_at_checkpoint(content, keep_bytes, step)
        self._file.truncate(size)
        if size and not content.endswith(b"\n", 0, size):
            self._append(b"\n")
        self._board = _TensorBoard(tensorboard, step) if importlib.util.find_spec("tensorboardX") else None

    def write(self, event: str, step: int, /, **values: object) -> None:
        self._append(json.dumps({"event": event, "step": step, **values}, allow_nan=False).encode() + b"\n")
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

    def _append(self, data: bytes) -> None:
        """A disk that is nearly full takes only a part without an error, so the rest is written until it raises one."""
        while data:
            data = data[self._file.write(data) :]


def _size_at_checkpoint(content: bytes, keep_bytes: int, step: int) -> int:
    """Return the end of the last whole event that was written before the checkpoint.

    The file may have been cut off or edited since, so `keep_bytes` only decides among the events of `step` itself.
    """
    end = len(content)
    while end:
        start = content.rfind(b"\n", 0, end - 1) + 1
        found = _step_of(content[start:end])
        if found is not None and (found < step or (found == step and end <= keep_bytes)):
            break
        end = start
    return end


def _step_of(line: bytes) -> int | None:
    """Return None for a line that is not a whole event."""
    try:
        event = json.loads(line)
    except (json.JSONDecodeError, UnicodeDecodeError):
        return None
    step = event.get("step") if isinstance(event, dict) else None
    return step if isinstance(step, int) else None


class _TensorBoard:
    """Below tensorboardX's SummaryWriter, whose background thread would hide a full disk and then block."""

    def __init__(self, folder: Path, step: int) -> None:
        # Where PyTorch is installed, tensorboardX would import it for one type hint: 200 MB, and two seconds.
        with _HIDING_TORCH:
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
            values = to_host(array_of(parameter)).reshape(-1)
            sample = values[:: len(values) // 10_000 * 2 + 1]  # an odd stride, so that it meets every column
            self._add(step, summary=self._summary.histogram(f"weights/{name}", sample.astype(float), bins=32))
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()

    def _add(self, step: int, **content: object) -> None:
        self._writer.write_event(self._events.Event(wall_time=time.time(), step=step, **content))
