"""What `s2s check` finds out about a corpus, in one pass that keeps a few numbers for each pair."""

import random
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from seq2seq.config.settings import DataSettings
from seq2seq.data.corpus import PLACES_KEPT, Origin, Pair, Skips, open_corpora
from seq2seq.data.misalignment import find_slip
from seq2seq.data.prepare import train_tokenizers
from seq2seq.data.selection import TOO_LONG, Selection
from seq2seq.data.survey import warn_if_segmented
from seq2seq.data.tokenizers.pair import Tokenizers

_CHUNK_PAIRS = 500  # few enough to stay in the cache, and to be gone before the cycle collector comes
_SAMPLE_PAIRS = 10_000
_ODD_RATIO = 2.5  # times the corpus's usual ratio, or that much below it


class Misalignment(NamedTuple):
    file: str
    line: int
    offset: int | None


@dataclass
class Audit:
    selection: Selection
    pairs: int  # that training can use
    estimated: bool  # whether the count of over-long pairs comes from a sample
    token_lengths: dict[str, NDArray[np.int64]]  # by side, of a sample
    sample: list[Pair]
    subword_mark: str | None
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


class _Columns:
    """The numbers that are kept for each pair."""

    def __init__(self, pairs: Iterable[Pair], max_length: int) -> None:
        self.sample, self.long = _Sample(), _Sample()
        self._files: dict[Origin, int] = {}
        chunks, stream = [], iter(pairs)
        while chunk := list(islice(stream, _CHUNK_PAIRS)):
            sources, targets, files, lines = zip(*chunk, strict=True)
            one_file = files[0] is files[-1]
            numbers = [self._files.setdefault(file, len(self._files)) for file in (files[:1] if one_file else files)]
            rows = [map(len, sources), map(len, targets), map(hash, sources), map(hash, targets), lines]
            chunks.append(np.array([*map(list, rows), numbers * len(chunk) if one_file else numbers], np.int64))
            self.sample.offer(chunk)
            # Few texts have more tokens than characters, and none is likely to have over three times as many.
            longest = chunks[-1][:2].max(0)
            suspects = (chunk[i] for i in np.flatnonzero(longest * 3 > max_length))
            self.long.offer([p for p in suspects if max(len(p.source.encode()), len(p.target.encode())) >= max_length])
        table = np.concatenate(chunks, axis=1) if chunks else np.empty((6, 0), np.int64)
        self.lengths, self.hashes, self.lines, self.file_numbers = table[:2].astype(np.int32), table[2:4], *table[4:]
        self.files = list(self._files)

    def note(self, findings: Skips, finding: str, found: NDArray[Any]) -> None:
        places = np.flatnonzero(found)
        for place in places[:PLACES_KEPT]:
            findings.add(finding, self.files[self.file_numbers[place]], int(self.lines[place]))
        findings.counts[finding] = len(places)


def audit(settings: DataSettings, operations: float | None) -> Audit:
    """Raises InputError wherever training would. With `operations`, the tokenizer is chosen as for a run of so many."""
    corpora, valid_corpora, _ = open_corpora(settings)
    selection = Selection(settings)
    columns = _Columns((pair for corpus in corpora for pair in selection.pairs(corpus)), settings.max_length)
    sample, long = columns.sample.pairs, columns.long
    if not sample:
        raise selection.nothing_left()

    tokenizers = train_tokenizers(settings, [(p.source, p.target) for p in sample], columns.sample.seen, operations)
    for pair, source, target in zip(long.pairs, *_encode(tokenizers, long.pairs), strict=True):
        selection.fits(pair, source, target)
    if selection.skips.counts[TOO_LONG]:
        selection.skips.counts[TOO_LONG] = round(selection.skips.counts[TOO_LONG] * long.seen / len(long.pairs))
    usable = len(columns.lines) - selection.skips.counts[TOO_LONG]
    if not usable:
        raise selection.nothing_left()
    selection.warn_if_most_are_lost(usable)

    lengths = [np.array([len(ids) - 1 for ids in side]) for side in _encode(tokenizers, sample)]
    mark = warn_if_segmented([(pair.source, pair.target) for pair in sample])
    result = Audit(
        selection,
        usable,
        long.seen > len(long.pairs),
        dict(zip(("source", "target"), lengths, strict=True)),
        sample,
        mark,
    )
    _find_oddities(columns, result)
    if valid_corpora:
        valid = [pair for corpus in valid_corpora for pair in corpus.pairs(Skips(), settings.lowercase)]
        known = np.isin([hash(pair.source) for pair in valid], columns.hashes[0])
        result.valid_pairs = len(valid)
        for pair, is_known in zip(valid, known, strict=True):
            if is_known or not pair.source or not pair.target:
                result.findings.add("overlap" if is_known else "valid_empty", pair.file, pair.line)
    return result


def _encode(tokenizers: Tokenizers, pairs: Sequence[Pair]) -> tuple[list[list[int]], list[list[int]]]:
    return tokenizers.source.encode([p.source for p in pairs]), tokenizers.target.encode([p.target for p in pairs])


def _find_oddities(columns: _Columns, result: Audit) -> None:
    sources, targets = columns.hashes
    repeated = np.ones(len(sources), bool)
    repeated[np.unique(sources * 1_000_003 + targets, return_index=True)[1]] = False
    columns.note(result.findings, "duplicates", repeated)
    columns.note(result.findings, "identical", sources == targets)
    ratios = np.diff(np.log(columns.lengths + 5), axis=0)[0]  # the 5 forgives short texts
    columns.note(result.findings, "odd_ratios", abs(ratios - np.median(ratios)) > np.log(_ODD_RATIO))
    for number, file in enumerate(columns.files):
        own = np.flatnonzero(columns.file_numbers == number)
        if slip := find_slip(*columns.lengths[:, own]):
            result.misalignments.append(Misalignment(str(file), int(columns.lines[own[slip.pair]]), slip.offset))
