"""Writing run.json, when a run starts and when it finishes. storage/run_record.py has its schema."""

import logging
import platform
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from seq2seq import files
from seq2seq.config.settings import CorpusSettings
from seq2seq.data.corpus import Corpus
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.storage.run_record import DataFile, DataFiles, RunRecord, read_run_record, write_run_record
from seq2seq.training.distributed.device_context import DeviceContext
from seq2seq.training.plan import Plan
from seq2seq.training.progress import Progress

log = logging.getLogger(__name__)

_PACKAGES = ("s2s-toolkit", "numpy", "sentencepiece", "sacrebleu")


class Record:
    """Lists each start of the run, a resumed one too, with the software and the machine that it had."""

    def __init__(self, folder: Path, plan: Plan, loaded: LoadedModel, context: DeviceContext, step: int) -> None:
        settings = plan.choices.settings
        earlier = _read_earlier(folder) if step else RunRecord()
        self._folder = folder
        self._record = RunRecord(
            output=settings.output,
            model=loaded.summary(),
            data=DataFiles(
                train=_data_files(settings.data.train, plan.corpora.train),
                valid=_data_files(settings.data.valid or [], plan.corpora.valid),
            ),
            parent=plan.parent.sha256 if plan.parent else earlier.parent,
            starts=(*earlier.starts, _start(step, context)),
        )
        write_run_record(folder, self._record)

    def finish(self, progress: Progress) -> None:
        ending = {
            "stopped_by": progress.stopped_by,
            "steps": progress.step,
            "tokens": progress.tokens,
            "seconds": round(progress.seconds, 1),
        }
        write_run_record(self._folder, self._record.model_copy(update=ending))


def _read_earlier(folder: Path) -> RunRecord:
    record = read_run_record(folder)
    if record is None and (path := folder / files.RUN_RECORD).exists():
        log.warning("%s is damaged, and is written again without the run's earlier starts.", path)
    return record or RunRecord()


def _data_files(settings: list[CorpusSettings], corpora: list[Corpus]) -> tuple[DataFile, ...]:
    listed = []
    for where, corpus in zip(settings, corpora, strict=True):
        hashes = {where.pairs.name: where.pairs.sha256} if where.pairs else corpus.hashes
        listed += [DataFile(path=str(path), sha256=sha256) for path, sha256 in hashes.items()]
    return tuple(listed)


def _start(step: int, context: DeviceContext) -> dict[str, Any]:
    return {
        "step": step,
        "versions": {"python": platform.python_version(), **{name: _version(name) for name in _PACKAGES}},
        "platform": platform.platform(),
        "kernels": context.description,
        "threads": context.threads,
        "replicas": context.group.size,
    }


def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None
