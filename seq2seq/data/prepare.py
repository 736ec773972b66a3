"""From corpora to tokenizers and a token store, in two streaming passes that are made once for each run."""

import hashlib
import json
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from pydantic import BaseModel

from seq2seq import files
from seq2seq.config.settings import DataSettings, TokenizerType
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
    recipe: str  # a digest of all that the store was made from
    tokenizers: dict[Side, TokenizerType]
    corpus_sizes: list[int]


@dataclass(frozen=True)
class Prepared:
    tokenizers: Tokenizers
    store: TokenStore
    held_out: list[tuple[str, str]]


class Preparation:
    def __init__(self, corpora: list[Corpus], settings: DataSettings, seed: int) -> None:
        self._corpora, self._settings, self._seed = corpora, settings, seed

    def open(self, folder: Path, fixed: Tokenizers | None, threads: int) -> Prepared:
        """Reuse what `folder` holds if it was made from the same data in the same way, or else make it.

        `fixed` tokenizers, a checkpoint's or a parent model's, are used instead of new ones.
        """
        prepared = self._reuse(folder, fixed)
        if prepared is None:
            if folder.exists():
                files.remove_folder(folder)
            with files.replacing(folder) as spare:
                spare.mkdir()
                self._make(spare, fixed, threads)
            prepared = self._load(folder)
        return prepared

    def _reuse(self, folder: Path, fixed: Tokenizers | None) -> Prepared | None:
        try:
            recipe = _Manifest.model_validate_json((folder / _MANIFEST).read_bytes()).recipe
            prepared = self._load(folder)
        except (OSError, ValueError):
            return None
        # A checkpoint's tokenizers were once trained here, so the recipe may be that of new ones.
        same_tokenizers = fixed is None or fixed.files() == prepared.tokenizers.files()
        return prepared if same_tokenizers and recipe in (self._recipe(None), self._recipe(fixed)) else None

    def _recipe(self, fixed: Tokenizers | None) -> str:
        settings = self._settings
        options = settings.model_dump(mode="json", exclude={"train", "valid", "shuffle_block"})
        recipe = [
            [corpus.digest for corpus in self._corpora],
            options,
            settings.valid is None,
            self._seed,
            fixed is None,
        ]
        return hashlib.sha256(json.dumps(recipe).encode()).hexdigest()

    def _load(self, folder: Path) -> Prepared:
        manifest = _Manifest.model_validate_json((folder / _MANIFEST).read_bytes())
        tokenizers = Tokenizers.load(manifest.tokenizers, lambda name: (folder / name).read_bytes())
        sides = [(folder / name).read_bytes().decode().split("\n")[:-1] for name in _HELD_OUT]
        return Prepared(tokenizers, TokenStore(folder, manifest.corpus_sizes), list(zip(*sides, strict=True)))

    def _make(self, folder: Path, tokenizers: Tokenizers | None, threads: int) -> None:
        settings, recipe = self._settings, self._recipe(tokenizers)
        selection = Selection(settings)
        everything = (pair for corpus in self._corpora for pair in selection.pairs(corpus))
        sample, held_out = survey(everything, self._seed, settings.valid is None, settings.max_length)
        if not sample:
            raise selection.nothing_left()
        if tokenizers is None:
            tokenizers = Tokenizers.train(settings.tokenizer, *zip(*sample, strict=True))
        del sample

        encoder = _Encoder(tokenizers, Selection(settings), held_out, threads)
        write_store(folder, (batch for corpus in self._corpora for batch in encoder.batches(corpus)))
        encoder.report()
        manifest = _Manifest(recipe=recipe, tokenizers=tokenizers.types(), corpus_sizes=encoder.corpus_sizes)
        contents = {**tokenizers.files(), _MANIFEST: manifest.model_dump_json(indent=2).encode()}
        for name, lines in zip(_HELD_OUT, (list(held_out), list(held_out.values())), strict=True):
            contents[name] = "".join(f"{line}\n" for line in lines).encode()
        for name, content in contents.items():
            (folder / name).write_bytes(content)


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
