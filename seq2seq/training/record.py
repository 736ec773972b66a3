"""run.json: what it takes, beside config.yaml, to repeat a run and to tell it from others."""

import json
import logging
import platform
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from seq2seq import files
from seq2seq.data.corpus import Corpus
from seq2seq.storage.loaded_model import WEIGHTS
from seq2seq.storage.model_folder import find_model
from seq2seq.training.distributed.device_context import DeviceContext
from seq2seq.training.plan import Plan
from seq2seq.training.progress import Progress

log = logging.getLogger(__name__)

_PACKAGES = ("s2s-toolkit", "numpy", "sentencepiece", "sacrebleu")


class _Earlier(BaseModel):
    """What a resumed run takes over from its run.json."""

    parent: str | None = None
    starts: list[dict[str, Any]] = []


class Record:
    """Each start, a resumed one too, is listed with the software and the machine that it had."""

    def __init__(self, path: Path, plan: Plan, context: DeviceContext, step: int) -> None:
        earlier = _read_earlier(path) if step else _Earlier()
        start = {
            "step": step,
            "versions": {"python": platform.python_version(), **{name: _version(name) for name in _PACKAGES}},
            "platform": platform.platform(),
            "kernels": context.describe(plan.settings.device),
            "threads": context.threads,
            "replicas": context.group.size,
        }
        data = {"train": _hashes(plan.train_corpora), "valid": _hashes(plan.valid_corpora)}
        parent = plan.settings.train.init_from if plan.parent else None
        self._path = path
        self._content: dict[str, object] = {
            "output": plan.settings.output,
            "data": data,
            "parent": files.sha256(find_model(parent) / WEIGHTS) if parent else earlier.parent,
            "starts": [*earlier.starts, start],
        }
        self._write()

    def finish(self, progress: Progress) -> None:
        ending = {"steps": progress.step, "tokens": progress.tokens, "seconds": round(progress.seconds, 1)}
        self._content |= {"stopped_by": progress.stopped_by, **ending}
        self._write()

    def _write(self) -> None:
        files.write_bytes(self._path, json.dumps(self._content, indent=2).encode() + b"\n")


def _read_earlier(path: Path) -> _Earlier:
    try:
        return _Earlier.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return _Earlier()
    except ValidationError:
        log.warning("%s is damaged, and is written again without the run's earlier starts.", path)
        return _Earlier()


def _hashes(corpora: list[Corpus]) -> list[dict[str, str]]:
    return [{"path": str(path), "sha256": sha256} for corpus in corpora for path, sha256 in corpus.hashes.items()]


def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None
