"""Keeping pairs that were given in memory as files of the run, such as pairs/train-1.jsonl.

The run's settings name those files in place of the pairs. So config.yaml can resume or repeat the run, and neither
a checkpoint nor a message to another rank carries the corpus.
"""

from collections.abc import Mapping
from pathlib import Path

from seq2seq import files
from seq2seq.config.pairs import FOLDER, Pairs, PairsFile, PairsInMemory
from seq2seq.config.settings import CorpusSettings, Settings


def pairs_as_files(settings: Settings) -> tuple[Settings, dict[Path, Pairs]]:
    """Return the settings with a file in place of each list of pairs, and the pairs that belong in each file."""
    to_save: dict[Path, Pairs] = {}
    replaced: dict[str, list[CorpusSettings]] = {}
    for key, corpora in (("train", settings.data.train), ("valid", settings.data.valid or [])):
        for index, corpus in enumerate(corpora):
            if isinstance(corpus.pairs, PairsInMemory):
                path = Path(settings.output) / FOLDER / f"{key}-{index + 1}.jsonl"
                to_save[path.expanduser()] = corpus.pairs
                as_file = corpus.model_copy(update={"pairs": PairsFile(str(path))})
                replaced.setdefault(key, list(corpora))[index] = as_file
    return settings.model_copy(update={"data": settings.data.model_copy(update=replaced)}), to_save


def save_pairs(to_save: Mapping[Path, Pairs]) -> None:
    """Write each file, unless it already holds its pairs."""
    for path, pairs in to_save.items():
        if not path.is_file() or files.sha256(path) != pairs.sha256:
            path.parent.mkdir(exist_ok=True)
            files.remove_unfinished(path.parent)
            pairs.save(path)
