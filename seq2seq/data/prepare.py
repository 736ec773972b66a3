"""From corpora of pairs to tokenizers and a token store."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from seq2seq import files
from seq2seq.config.settings import DataSettings
from seq2seq.data.batch import Batch, Sentences
from seq2seq.data.corpus import Corpus
from seq2seq.data.prepared import Preparation, Written, warn_of_unknown
from seq2seq.data.selection import Selection
from seq2seq.data.store import TokenStore, write_store
from seq2seq.data.survey import survey
from seq2seq.data.tokenizers.pair import Tokenizers

_HELD_OUT = ("valid.source", "valid.target")
_CHUNK_PAIRS = 2000


@dataclass(frozen=True)
class PreparedPairs:
    tokenizers: Tokenizers
    store: TokenStore
    held_out: list[tuple[str, str]]


class PairPreparation(Preparation):
    def __init__(self, corpora: list[Corpus], settings: DataSettings, seed: int) -> None:
        super().__init__([corpus.digest for corpus in corpora], settings, seed)
        self._corpora = corpora

    def open(self, folder: Path, fixed: Tokenizers | None, threads: int) -> PreparedPairs:
        tokenizers, corpus_sizes, names = self._reuse_or_make(folder, fixed, threads)
        sides = [(folder / name).read_bytes().decode().split("\n")[:-1] for name in _HELD_OUT if name in names]
        return PreparedPairs(tokenizers, TokenStore(folder, corpus_sizes), list(zip(*sides, strict=True)))

    def _make(self, folder: Path, fixed: Tokenizers | None, threads: int) -> Written:
        settings = self._settings
        selection = Selection(settings)
        everything = (pair for corpus in self._corpora for pair in selection.pairs(corpus))
        sample, held_out = survey(everything, self._seed, settings.valid is None, settings.max_length)
        if not sample:
            raise selection.nothing_left()
        tokenizers = fixed or Tokenizers.train(settings.tokenizer, *zip(*sample, strict=True))
        del sample

        encoder = _Encoder(tokenizers, Selection(settings), held_out, threads)
        written = write_store(folder, (batch for corpus in self._corpora for batch in encoder.batches(corpus)))
        encoder.report()
        if held_out:
            for name, lines in zip(_HELD_OUT, (list(held_out), list(held_out.values())), strict=True):
                files.write_bytes(folder / name, "".join(f"{line}\n" for line in lines).encode())
        return Written(
            tokenizers, encoder.corpus_sizes, [*(path.name for path in written), *_HELD_OUT * bool(held_out)]
        )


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
        warn_of_unknown(self._unknown)
