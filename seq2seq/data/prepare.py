"""From corpora to tokenizers and a token store, in two streaming passes that are made once for each run."""

import hashlib
import json
import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from seq2seq import files
from seq2seq.config.settings import DataSettings, TokenizerSettings, TokenizerType
from seq2seq.data.batch import Batch, Sentences
from seq2seq.data.corpus import Corpus
from seq2seq.data.selection import Selection
from seq2seq.data.store import TokenStore, write_store
from seq2seq.data.survey import survey
from seq2seq.data.tokenizers.pair import Side, Tokenizers

log = logging.getLogger(__name__)

_MANIFEST = "manifest.json"
_HELD_OUT = ("valid.source", "valid.target")
_CHUNK_PAIRS = 2000


class _Manifest(BaseModel):
    made_from: str  # a digest of the data, and of how it was read
    trained_by: TokenizerSettings | None  # None if the tokenizers were given
    tokenizers: dict[Side, TokenizerType]
    corpus_sizes: list[int]
    checksums: dict[str, int]  # of the other files


@dataclass(frozen=True)
class Prepared:
    tokenizers: Tokenizers
    store: TokenStore
    held_out: list[tuple[str, str]]


class Preparation:
    def __init__(self, corpora: list[Corpus], settings: DataSettings, seed: int) -> None:
        self._corpora, self._settings, self._seed = corpora, settings, seed
        options = settings.model_dump(mode="json", exclude={"train", "valid", "tokenizer", "shuffle_block"})
        origin = [[corpus.digest for corpus in corpora], options, settings.valid is None, seed]
        self._made_from = hashlib.sha256(json.dumps(origin).encode()).hexdigest()

    def open(self, folder: Path, fixed: Tokenizers | None, threads: int) -> Prepared:
        """Reuse what `folder` holds if it was made from the same data in the same way, or else make it.

        `fixed` tokenizers, a checkpoint's or a parent model's, are used instead of new ones.
        """
        asked = self._settings.tokenizer
        with suppress(OSError, ValueError):
            manifest = _Manifest.model_validate_json((folder / _MANIFEST).read_bytes())
            if _is_whole(folder, manifest):
                prepared = _load(folder, manifest)
                alike = fixed.files() == prepared.tokenizers.files() if fixed else manifest.trained_by == asked
                if alike and manifest.made_from == self._made_from:
                    return prepared
                del prepared  # its files are mapped, and are about to be written again
        return _load(folder, self._make(folder, fixed, threads))

    def _make(self, folder: Path, fixed: Tokenizers | None, threads: int) -> _Manifest:
        settings = self._settings
        selection = Selection(settings)
        everything = (pair for corpus in self._corpora for pair in selection.pairs(corpus))
        sample, held_out = survey(everything, self._seed, settings.valid is None, settings.max_length)
        if not sample:
            raise selection.nothing_left()
        tokenizers = fixed or Tokenizers.train(settings.tokenizer, *zip(*sample, strict=True))
        del sample

        # The other files count only while the manifest is there, so it goes first and comes back last.
        folder.mkdir(exist_ok=True)
        (folder / _MANIFEST).unlink(missing_ok=True)
        files.flush(folder)
        encoder = _Encoder(tokenizers, Selection(settings), held_out, threads)
        written = write_store(folder, (batch for corpus in self._corpora for batch in encoder.batches(corpus)))
        encoder.report()
        contents = tokenizers.files()
        if held_out:
            for name, lines in zip(_HELD_OUT, (list(held_out), list(held_out.values())), strict=True):
                contents[name] = "".join(f"{line}\n" for line in lines).encode()
        for name, content in contents.items():
            files.write_bytes(folder / name, content)
            written.append(folder / name)
        manifest = _Manifest(
            made_from=self._made_from,
            trained_by=None if fixed else settings.tokenizer,
            tokenizers=tokenizers.types(),
            corpus_sizes=encoder.corpus_sizes,
            checksums={path.name: files.checksum(path) for path in written},
        )
        files.write_bytes(folder / _MANIFEST, manifest.model_dump_json(indent=2).encode())
        return manifest


def _is_whole(folder: Path, manifest: _Manifest) -> bool:
    whole = all(files.checksum(folder / name) == checksum for name, checksum in manifest.checksums.items())
    if not whole:
        log.warning("The token ids in %s are damaged, and are made again.", folder)
    return whole


def _load(folder: Path, manifest: _Manifest) -> Prepared:
    tokenizers = Tokenizers.load(manifest.tokenizers, lambda name: (folder / name).read_bytes())
    sides = [(folder / name).read_bytes().decode().split("\n")[:-1] for name in _HELD_OUT if name in manifest.checksums]
    return Prepared(tokenizers, TokenStore(folder, manifest.corpus_sizes), list(zip(*sides, strict=True)))


class _Encoder:
    """The second pass: tokenises the pairs that training will use, and counts what it meets."""

    def __init__(self, tokenizers: Tokenizers, selection: Selection, held_out: dict[str, str], threads: int) -> None:
        self._tokenizers, self._selection, self._held_out, self._threads = tokenizers, selection, held_out, threads
        self.corpus_sizes: list[int] = []
        self._unknown = 0

    def batches(self, corpus: Corpus) -> Iterator[Batch]:
        source, target = self._tokenizers.source, self._tokenizers.target
        self.corpus_sizes.append(0)
        pairs = (pair for pair in self._selection.pairs(corpus) if pair.source not in self._held_out)
        while chunk := list(islice(pairs, _CHUNK_PAIRS)):
            sources = source.encode([pair.source for pair in chunk], self._threads)
            targets = target.encode([pair.target for pair in chunk], self._threads)
            kept = [i for i, pair in enumerate(chunk) if self._selection.fits(pair, sources[i], targets[i])]
            batch = Batch(Sentences.of([sources[i] for i in kept]), Sentences.of([targets[i] for i in kept]))
            self.corpus_sizes[-1] += len(kept)
            self._unknown += int(
                np.sum(batch.source.ids == source.unknown) + np.sum(batch.target.ids == target.unknown)
            )
            yield batch

    def report(self) -> None:
        self._selection.report(sum(self.corpus_sizes))
        if self._unknown:
            log.warning("%d tokens of the training text are not in the vocabulary, and are unknown.", self._unknown)
