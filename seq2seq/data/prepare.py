"""From corpora of pairs to tokenizers and a token store."""

import logging
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

import numpy as np

from seq2seq import files
from seq2seq.config.settings import DataSettings
from seq2seq.data.batch import Batch, PackedSequences
from seq2seq.data.corpus import Corpus, Pair
from seq2seq.data.prepared import Preparation, TokenizerOrigin, Written, warn_of_unknown
from seq2seq.data.selection import Selection
from seq2seq.data.store import TokenStore, write_store
from seq2seq.data.survey import key_of, survey
from seq2seq.data.tokenizers import choosing
from seq2seq.data.tokenizers.markers import markers_of
from seq2seq.data.tokenizers.pair import PairReader, Tokenizers
from seq2seq.text.placeholders import Placeholders
from seq2seq.text.special_tokens import MARKERS, SYNTHETIC

log = logging.getLogger(__name__)

_HELD_OUT = ("valid.source", "valid.target")
_CHUNK_PAIRS = 2000
_LEAST_LESSONS = 10


@dataclass(frozen=True)
class PreparedPairs:
    tokenizers: Tokenizers
    store: TokenStore
    held_out: list[tuple[str, str]]


class PairPreparation(Preparation):
    def open(self, folder: Path, origin: TokenizerOrigin, threads: int) -> PreparedPairs:
        tokenizers, corpus_sizes, names = self._reuse_or_make(folder, origin, threads)
        sides = [(folder / name).read_bytes().decode().split("\n")[:-1] for name in _HELD_OUT if name in names]
        return PreparedPairs(tokenizers, TokenStore(folder, corpus_sizes), list(zip(*sides, strict=True)))

    def _make(self, folder: Path, origin: TokenizerOrigin, threads: int) -> Written:
        settings = self._settings
        selection = Selection(settings)
        everything = (pair for corpus in self._corpora for pair in selection.pairs(corpus))
        found = survey(everything, settings)
        if not found.sample:
            raise selection.nothing_left()
        lessons = _lessons(found.sample)
        sample = [*found.sample, *lessons]
        whole: PairReader = partial(self._training_pairs, found.held_out, bool(lessons))
        if found.sample_is_whole:
            whole = sample.__iter__  # the files need not be read again
        tokenizers = origin.fixed or train_tokenizers(settings, sample, found.pairs, origin.operations, whole)
        if origin.extend:
            tokenizers = tokenizers.extended(whole, settings.has_features)
        encoder = _Encoder(tokenizers, settings, found.held_out, bool(lessons), threads)
        del found, lessons, sample, whole

        written = write_store(folder, (batch for corpus in self._corpora for batch in encoder.batches(corpus)))
        encoder.report()
        for name, lines in zip(_HELD_OUT, zip(*encoder.held_out, strict=True), strict=False):
            files.write_bytes(folder / name, "".join(f"{line}\n" for line in lines).encode())
        return Written(
            tokenizers, encoder.corpus_sizes, [*(path.name for path in written), *_HELD_OUT * bool(encoder.held_out)]
        )

    def _training_pairs(self, held_keys: Container[str], teach: bool) -> Iterator[tuple[str, str]]:
        """Read every pair that is not held out. With `teach`, one that has placeholders comes again with markers."""
        selection, placeholders, features = Selection(self._settings), Placeholders(), self._settings.has_features
        for corpus in self._corpora:
            for source, target, _, _ in selection.pairs(corpus):
                if key_of(source, features) not in held_keys:
                    yield source, target
                    if teach and (lesson := placeholders.lesson(source, target, MARKERS)):
                        yield lesson


def train_tokenizers(
    settings: DataSettings,
    sample: Sequence[tuple[str, str]],
    pairs: int,
    operations: float | None,
    corpus: PairReader | None = None,
) -> Tokenizers:
    """`sample` is drawn from so many `pairs`. Words and characters are counted over `corpus`, if it is given."""
    asked = choosing.for_pairs(sample, pairs, operations) if operations else settings.tokenizer
    sources, targets = zip(*sample, strict=True)
    return Tokenizers.train(asked, sources, targets, settings.has_features, corpus)


def _lessons(sample: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    """The pairs that have placeholders, with markers for them; none if they are too few to learn from."""
    placeholders = Placeholders()
    lessons = [lesson for source, target in sample if (lesson := placeholders.lesson(source, target, MARKERS))]
    return lessons if len(lessons) >= max(_LEAST_LESSONS, len(sample) / 1000) else []


class _Encoder:
    """The second pass: tokenises the pairs that training will use, and counts what it meets."""

    def __init__(
        self,
        tokenizers: Tokenizers,
        settings: DataSettings,
        held_out: dict[str, tuple[str, str]],
        teach: bool,
        threads: int,
    ) -> None:
        self._tokenizers, self._selection, self._threads = tokenizers, Selection(settings), threads
        self._held_keys, self._features = set(held_out), settings.has_features
        self._held_targets = {target for _, target in held_out.values()}
        self._markers = markers_of(tokenizers.source, tokenizers.target) if teach else None
        self.held_out = dict.fromkeys(held_out.values())
        self.corpus_sizes: list[int] = []
        self._unknown = self._taught = 0

    def batches(self, corpus: Corpus) -> Iterator[Batch]:
        source, target = self._tokenizers.source, self._tokenizers.target
        self.corpus_sizes.append(0)
        pairs = (pair for pair in self._selection.pairs(corpus) if not self._hold_out(pair))
        while chunk := list(islice(pairs, _CHUNK_PAIRS)):
            sources = source.encode([pair.source for pair in chunk], self._threads)
            targets = target.encode([pair.target for pair in chunk], self._threads)
            kept = [i for i, pair in enumerate(chunk) if self._selection.fits(pair, sources[i], targets[i])]
            lessons = self._lessons([chunk[i] for i in kept])
            batch = Batch(
                PackedSequences.of([*(sources[i] for i in kept), *source.encode([text for text, _ in lessons])]),
                PackedSequences.of([*(targets[i] for i in kept), *target.encode([text for _, text in lessons])]),
            )
            self.corpus_sizes[-1] += len(batch)
            self._taught += len(lessons)
            self._unknown += int(
                np.sum(batch.source.ids == source.unknown) + np.sum(batch.target.ids == target.unknown)
            )
            yield batch

    def report(self) -> None:
        self._selection.report(sum(self.corpus_sizes) - self._taught)
        if self._taught:
            log.info("%s pairs have placeholders, and are taught a second time with stand-ins.", f"{self._taught:,}")
        warn_of_unknown(self._unknown)

    def _hold_out(self, pair: Pair) -> bool:
        """Whether it stays out of training. All forms of a lemma are validated on, but one translation of a source."""
        synthetic = pair.source[0] == SYNTHETIC
        held = key_of(pair.source, self._features) in self._held_keys
        if held and self._features and not synthetic:
            self.held_out[pair.source, pair.target] = None
        return held or (synthetic and pair.target in self._held_targets)

    def _lessons(self, pairs: Sequence[Pair]) -> list[tuple[str, str]]:
        if self._markers is None:
            return []
        placeholders = Placeholders()
        return [lesson for pair in pairs if (lesson := placeholders.lesson(pair.source, pair.target, self._markers))]
