"""The analysis behind `s2s check`. It reads the corpus once, and keeps only a few numbers for each pair."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seq2seq.config.settings import DataSettings
from seq2seq.data.corpus import PLACES_KEPT, Origin, Pair, Skips, open_corpora
from seq2seq.data.joined_features import warn_if_features_are_joined
from seq2seq.data.misalignment import find_slip
from seq2seq.data.multilingual import tag_corpora, warn_of_unnamed_language
from seq2seq.data.prepare import train_tokenizers
from seq2seq.data.selection import TOO_LONG, Selection, source_tags
from seq2seq.data.survey import warn_if_segmented
from seq2seq.data.tokenizers.pair import Tokenizers
from seq2seq.text.special_tokens import Tags, language_tag

_CHUNK_PAIRS = 500  # few enough to stay in the CPU's cache, and to be freed before the cycle collector runs
_SAMPLE_PAIRS = 10_000
_ODD_RATIO = 2.5  # a pair's length ratio is odd if it is off the corpus's median by more than this factor


class Misalignment(NamedTuple):
    file: str
    line: int
    offset: int | None  # as in `misalignment.Slip`


@dataclass
class Audit:
    """What `audit` has found."""

    selection: Selection  # counts the pairs that training would skip
    pairs: int  # the number that training can use
    estimated: bool  # whether the count of over-long pairs comes from a sample
    token_lengths: dict[str, NDArray[np.int64]]  # for each side, the lengths of the pairs in `sample`
    sample: list[Pair]
    subword_mark: str | None  # such as @@, if the text is already split into subwords
    findings: Skips = field(default_factory=Skips)  # pairs that are used, but deserve a look
    valid_pairs: int | None = None
    misalignments: list[Misalignment] = field(default_factory=list)


class _Sample:
    """A uniform sample of a stream: it keeps each pair with a chance that is halved whenever it holds too many."""

    def __init__(self) -> None:
        self.pairs: list[Pair] = []
        self.seen, self._chance, self._random = 0, 1.0, random.Random(0)

    def offer(self, pairs: Sequence[Pair]) -> None:
        self.seen += len(pairs)
        self.pairs += self._thin(pairs, self._chance)
        if len(self.pairs) > _SAMPLE_PAIRS:
            self.pairs, self._chance = self._thin(self.pairs, 0.5), self._chance / 2

    def _thin(self, pairs: Sequence[Pair], chance: float) -> list[Pair]:
        count = int(len(pairs) * chance + self._random.random())
        return [pairs[i] for i in sorted(self._random.sample(range(len(pairs)), count))]


class _PairTable:
    """The lengths, hashes, line and file of every pair, and two samples: of all pairs, and of the long ones."""

    def __init__(self, pairs: Iterable[Pair], max_length: int) -> None:
        self.sample, self.long = _Sample(), _Sample()
        self._files: dict[Origin, int] = {}
        chunks, stream = [], iter(pairs)
        while chunk := list(islice(stream, _CHUNK_PAIRS)):
            chunks.append(self._summarize(chunk))
            self.sample.offer(chunk)
            # Few texts have more tokens than characters, and none is likely to have over three times as many.
            longest = chunks[-1][:2].max(0)
            suspects = (chunk[i] for i in np.flatnonzero(longest * 3 > max_length))
            self.long.offer([p for p in suspects if max(len(p.source.encode()), len(p.target.encode())) >= max_length])
        table = np.concatenate(chunks, axis=1) if chunks else np.empty((6, 0), np.int64)
        self.lengths, self.hashes = table[:2].astype(np.int32), table[2:4]  # [side, pair]; lengths are in characters
        self.lines, self.file_numbers = table[4:]
        self.files = list(self._files)

    def _summarize(self, pairs: Sequence[Pair]) -> NDArray[np.int64]:
        """Return six numbers for each pair, [6, pairs]: two lengths, two hashes, its line and its file's number."""
        sources, targets, files, lines = zip(*pairs, strict=True)
        if files[0] is files[-1]:  # the usual case, which needs only one look-up
            numbers = [self._files.setdefault(files[0], len(self._files))] * len(pairs)
        else:
            numbers = [self._files.setdefault(file, len(self._files)) for file in files]
        rows = [map(len, sources), map(len, targets), map(hash, sources), map(hash, targets), lines, numbers]
        return np.array([*map(list, rows)], np.int64)

    def note(self, findings: Skips, finding: str, found: NDArray[Any]) -> None:
        """Record a finding for each pair at which `found` is true."""
        places = np.flatnonzero(found)
        for place in places[:PLACES_KEPT]:
            findings.add(finding, self.files[self.file_numbers[place]], int(self.lines[place]))
        findings.counts[finding] = len(places)


def audit(settings: DataSettings, operations: float | None) -> Audit:
    """Read the corpora as training would, and raise InputError wherever it would.

    If `operations` is given, the tokenizer is chosen as for a run of so many floating-point operations.
    """
    corpora, valid_corpora, _ = open_corpora(settings)
    tag_corpora(corpora, valid_corpora)
    warn_of_unnamed_language(corpora)
    selection = Selection(settings)
    table = _PairTable((pair for corpus in corpora for pair in selection.pairs(corpus)), settings.max_length)
    sample, long = table.sample.pairs, table.long
    if not sample:
        raise selection.nothing_left()

    texts, tags = [(pair.source, pair.target) for pair in sample], source_tags(settings, corpora)
    warn_if_features_are_joined(texts, tags)
    tokenizers = train_tokenizers(settings, tags, texts, table.sample.seen, operations)
    for pair, source, target in zip(long.pairs, *_encode(tokenizers, long.pairs), strict=True):
        selection.fits(pair, source, target)
    if selection.skips.counts[TOO_LONG]:
        selection.skips.counts[TOO_LONG] = round(selection.skips.counts[TOO_LONG] * long.seen / len(long.pairs))
    usable = len(table.lines) - selection.skips.counts[TOO_LONG]
    if not usable:
        raise selection.nothing_left()
    selection.warn_if_most_are_lost(usable)

    lengths = [np.array([len(ids) - 1 for ids in side]) for side in _encode(tokenizers, sample)]
    result = Audit(
        selection,
        pairs=usable,
        estimated=long.seen > len(long.pairs),
        token_lengths=dict(zip(("source", "target"), lengths, strict=True)),
        sample=sample,
        subword_mark=warn_if_segmented(texts),
    )
    _find_oddities(table, result)
    if valid_corpora:
        valid = [
            pair._replace(source=Tags((language_tag(corpus.language),)).attach(pair.source))
            if corpus.language
            else pair
            for corpus in valid_corpora
            for pair in corpus.pairs(Skips(), settings.lowercase)
        ]
        _check_validation_pairs(valid, table, result)
    return result


def _check_validation_pairs(pairs: Sequence[Pair], training: _PairTable, result: Audit) -> None:
    """Record the validation pairs whose source is also in training, and those with an empty side."""
    result.valid_pairs = len(pairs)
    in_training = np.isin([hash(pair.source) for pair in pairs], training.hashes[0])
    for pair, overlaps in zip(pairs, in_training, strict=True):
        if overlaps:
            result.findings.add("overlap", pair.file, pair.line)
        elif not pair.source or not pair.target:
            result.findings.add("valid_empty", pair.file, pair.line)


def _encode(tokenizers: Tokenizers, pairs: Sequence[Pair]) -> tuple[list[list[int]], list[list[int]]]:
    return tokenizers.source.encode([p.source for p in pairs]), tokenizers.target.encode([p.target for p in pairs])


def _find_oddities(table: _PairTable, result: Audit) -> None:
    """Record duplicates, identical sides, odd length ratios and misalignments."""
    sources, targets = table.hashes
    repeated = np.ones(len(sources), bool)
    repeated[np.unique(sources * 1_000_003 + targets, return_index=True)[1]] = False
    table.note(result.findings, "duplicates", repeated)
    table.note(result.findings, "identical", sources == targets)
    ratios = np.diff(np.log(table.lengths + 5), axis=0)[0]  # adding 5 keeps short texts from looking odd
    table.note(result.findings, "odd_ratios", abs(ratios - np.median(ratios)) > np.log(_ODD_RATIO))
    for number, file in enumerate(table.files):
        own = np.flatnonzero(table.file_numbers == number)
        if slip := find_slip(*table.lengths[:, own]):
            result.misalignments.append(Misalignment(str(file), int(table.lines[own[slip.pair]]), slip.offset))
