"""The test set that the options of `valid`, `compare` and `score` name."""

from __future__ import annotations

from typing import TYPE_CHECKING

from s2s_cli.options import Options, corpus_paths

if TYPE_CHECKING:
    from seq2seq.inference.test_files import TestFiles
    from seq2seq.storage.loaded_model import TextProfile


def open_files(given: Options, text: TextProfile, config: Options | None = None) -> TestFiles:
    """Return the files in --source and --target, or in --data, or else the validation data of `config`."""
    from seq2seq.inference.test_files import TestFiles

    return TestFiles(corpus_paths(given["source"], given["target"], given["data"]), given, text, config)
