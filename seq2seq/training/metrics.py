"""Writing a run's events for programs to read: to metrics.jsonl, and to TensorBoard if tensorboardX is installed."""

import importlib.util
import json
import logging
import os
from pathlib import Path

from seq2seq.nn.module import Module
from seq2seq.storage.events import EventKind
from seq2seq.training.tensorboard import TensorBoardWriter

log = logging.getLogger(__name__)


class Metrics:
    def __init__(self, path: Path, tensorboard: Path, checkpoint_bytes: int, step: int) -> None:
        """Open the file for a run that resumes from the checkpoint of `step`, when the file had `checkpoint_bytes`.

        Both are 0 for a new run. Events after that checkpoint are dropped, since their steps are about to be redone.
        """
        self._file = path.open("ab", buffering=0)
        content = path.read_bytes() if checkpoint_bytes else b""
        if len(content) < checkpoint_bytes:
            log.warning("%s has been cut off, so some events are lost. Training goes on without them.", path)
        size = _size_at_checkpoint(content, checkpoint_bytes, step)
        self._file.truncate(size)
        if size and not content.endswith(b"\n", 0, size):
            self._append(b"\n")
        self._tensorboard = TensorBoardWriter(tensorboard, step) if importlib.util.find_spec("tensorboardX") else None

    def write(self, event: EventKind, step: int, /, **values: object) -> None:
        """Append one line to metrics.jsonl, and give its numbers to TensorBoard."""
        self._append(json.dumps({"event": event, "step": step, **values}, allow_nan=False).encode() + b"\n")
        if self._tensorboard:
            self._tensorboard.add_scalars(event, step, values)

    def write_histograms(self, step: int, network: Module) -> None:
        """Give TensorBoard the distribution of each weight."""
        if self._tensorboard:
            self._tensorboard.add_histograms(step, network)

    def flush(self) -> int:
        """Make sure that all events are on the disk, and return the size of the file."""
        os.fsync(self._file.fileno())
        return os.fstat(self._file.fileno()).st_size

    def close(self) -> None:
        self._file.close()
        if self._tensorboard:
            self._tensorboard.close()

    def _append(self, data: bytes) -> None:
        """Write all of the data. A nearly full disk takes just a part, and raises an error only on the next try."""
        while data:
            data = data[self._file.write(data) :]


def _size_at_checkpoint(content: bytes, checkpoint_bytes: int, step: int) -> int:
    """Return the end of the last whole event that was written before the checkpoint.

    The file may have been cut off or edited since, so `checkpoint_bytes` only decides among the events of `step`.
    """
    end = len(content)
    while end:
        start = content.rfind(b"\n", 0, end - 1) + 1
        event_step = _step_of(content[start:end])
        if event_step is not None and (event_step < step or (event_step == step and end <= checkpoint_bytes)):
            break
        end = start
    return end


def _step_of(line: bytes) -> int | None:
    """Return the step of the event in this line, or None if the line is not a whole event."""
    try:
        event = json.loads(line)
    except (json.JSONDecodeError, UnicodeDecodeError):
        return None
    step = event.get("step") if isinstance(event, dict) else None
    return step if isinstance(step, int) else None
