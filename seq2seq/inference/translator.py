"""Lines in, translations out: tokenising, batching by length, and the search."""

import logging
import math
import numbers
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from seq2seq.caching import cached_property
from seq2seq.data.batch import PackedSequences, group_by_tokens
from seq2seq.data.lines import too_long
from seq2seq.data.tokenizers.base import Tokenizer
from seq2seq.errors import InputError
from seq2seq.kernels import Array, Workers
from seq2seq.search.beam import Beam, Hypothesis, LogitsMask, beam_search
from seq2seq.search.constraints import Constraints, Tracker
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.text import sentences as pieces
from seq2seq.text.normalization import is_in_word, normalize
from seq2seq.text.special_tokens import MARKERS, SYNTHETIC

log = logging.getLogger(__name__)

MAX_BEAM = 1000
SPARE_TOKENS = 10  # that an output may have beyond its ratio to the source, which says little about short ones
_UNKNOWN = "hold a character, word or feature that the model has never seen"
_BATCH_FLOATS = 2**21  # source tokens times the beam times the model's width, in a batch of the default size


@dataclass(frozen=True)
class SearchOptions:
    beam: int = 5
    length_penalty: float = 1.0
    nbest: int = 1
    max_length: int | None = None  # of an output, in tokens; None: by its source's length
    batch_tokens: int | None = None  # source tokens
    no_repeat_ngram: int | None = None
    split_sentences: bool = False

    def __post_init__(self) -> None:
        limits = {
            "beam": MAX_BEAM,
            "nbest": MAX_BEAM,
            "max_length": 10**5,
            "batch_tokens": 10**9,
            "no_repeat_ngram": 100,
        }
        for name, limit in limits.items():
            value = getattr(self, name)
            if (value is not None or name in ("beam", "nbest")) and not (
                isinstance(value, numbers.Integral) and 1 <= int(value) <= limit
            ):
                raise InputError(f"--{name.replace('_', '-')} must be a whole number from 1 to {limit}, not {value!r}.")
        if not (isinstance(self.length_penalty, numbers.Real) and abs(self.length_penalty) <= 10):
            raise InputError(f"--length-penalty must be a number from -10 to 10, not {self.length_penalty!r}.")

    @property
    def width(self) -> int:
        return max(self.beam, self.nbest)


class Candidate(NamedTuple):
    text: str
    score: float


class Translation(NamedTuple):
    source: str  # as it was given
    nbest: list[Candidate]  # as many as were asked for, best first
    pieces: int
    capped: bool
    shortfall: str | None = None  # what it lacks of what was asked for, as it is put in a count of such lines

    @property
    def text(self) -> str:
        return self.nbest[0].text


class Piece(NamedTuple):
    """A line, or a part of a long one."""

    line: int
    text: str
    ids: list[int]


class Translator:
    def __init__(self, loaded: LoadedModel, workers: Workers) -> None:
        self._loaded, self._workers, self._model = loaded, workers, loaded.translation_model()
        target = loaded.tokenizers.target
        self._logits_mask = LogitsMask(target.size, target.end, *_writing(target))

    def stream(self, windows: Iterable[Sequence[str]], options: SearchOptions) -> Iterator[list[Translation]]:
        """Translate one window of lines at a time, and warn of the lines that were cut up or cut off."""
        lines = cut_up = capped = 0
        shortfalls: dict[str, tuple[int, int]] = {}  # a count, and the first line
        for window in windows:
            translations = self.translate(window, options)
            for translation in translations:
                lines += 1
                capped += translation.capped
                if translation.shortfall:
                    count, first = shortfalls.get(translation.shortfall, (0, lines))
                    shortfalls[translation.shortfall] = count + 1, first
                unasked = translation.pieces > 1 and not options.split_sentences
                cut_up += unasked
                if unasked and cut_up <= 5:
                    log.warning(
                        "Line %d is far longer than any in training, so it was translated in %d pieces.",
                        *(lines, translation.pieces),
                    )
            yield translations
        if cut_up > 5:
            log.warning("%d of %d lines were translated in pieces.", cut_up, lines)
        if capped:
            log.warning("%d of %d lines hit the cap on an output's length (--max-length sets it).", capped, lines)
        for shortfall, (count, first) in shortfalls.items():
            log.warning("%d of %d lines %s. The first is line %d.", count, lines, shortfall, first)

    def translate(self, lines: Sequence[str], options: SearchOptions) -> list[Translation]:
        self._check_lengths(lines)
        parts = self._cut([self._loaded.text.as_source(line) for line in lines], options)
        return self._gather(lines, parts, self._search(parts, options), options)

    def tokens_for(self, source: list[int]) -> list[int]:
        """The best translation of one encoded sentence, however long."""
        return self._search([Piece(0, "", source)], SearchOptions())[0][0].tokens

    def _check_lengths(self, lines: Sequence[str]) -> None:
        for number, line in enumerate(lines, 1):
            if too_long(line):
                raise InputError(f"Line {number} is longer than the limit of 1 MB. Give one sentence at a time.")

    def _cut(self, texts: Sequence[str], options: SearchOptions) -> list[Piece]:
        """A blank line has no piece, and nearly every other has one."""
        tokenizer, longest = self._loaded.tokenizers.source, self._loaded.text.longest_source
        far_longer, parts = longest * 5 // 4 + SPARE_TOKENS, []
        threads = self._workers.count if len(texts) > 100 else 1
        for line, (text, ids) in enumerate(zip(texts, tokenizer.encode(texts, threads), strict=True)):
            if options.split_sentences or len(ids) > far_longer:
                cut = pieces.cut(text, tokenizer, far_longer if options.split_sentences else longest)
                parts += [Piece(line, *piece) for piece in zip(cut, tokenizer.encode(cut), strict=True)]
            elif text:
                parts.append(Piece(line, text, ids))
        return parts

    def _search(
        self, parts: Sequence[Piece], options: SearchOptions, constraints: Sequence[Constraints] | None = None
    ) -> list[list[Hypothesis]]:
        lengths = [len(part.ids) for part in parts]
        ratio, beam = (
            self._loaded.text.length_ratio,
            Beam(
                options.width, options.length_penalty, options.no_repeat_ngram, None if constraints else options.nbest
            ),
        )
        caps = [math.ceil(ratio * (length - 1)) + SPARE_TOKENS for length in lengths]
        if constraints:
            caps = [cap + one.length for cap, one in zip(caps, constraints, strict=True)]

        def search(group: list[int]) -> list[list[Hypothesis]]:
            decoding = self._model.start(PackedSequences.of([parts[i].ids for i in group]))
            tracker = (
                Tracker([constraints[i] for i in group], self._logits_mask.end, self._continuing)
                if constraints
                else None
            )
            return beam_search(
                decoding, self._logits_mask, [options.max_length or caps[i] for i in group], beam, tracker
            )

        # Sentences of one length end at about the same step. The longest go first, so that threads end together.
        longest_first = sorted(range(len(parts)), key=lambda i: -lengths[i])
        groups = _batches(
            longest_first,
            lengths,
            options.batch_tokens or _BATCH_FLOATS // self._loaded.network.config.dim // options.width,
            self._workers.count,
        )
        found = dict(
            zip(longest_first, (one for many in self._workers.map(search, groups) for one in many), strict=True)
        )
        return [found[i] for i in range(len(parts))]

    @cached_property
    def _surfaces(self) -> list[str]:
        """The text of each target token, as it stands after another."""
        target = self._loaded.tokenizers.target
        (some, *_), lead = target.visible(), len(target.decode(target.visible()[:1]))
        return [target.decode([some, id])[lead:] for id in range(target.size)]

    @cached_property
    def _continuing(self) -> Array:
        return np.array([is_in_word(surface[:1]) or surface[:1] == "\ufffd" for surface in self._surfaces])

    def _gather(
        self, lines: Sequence[str], parts: Sequence[Piece], found: Sequence[list[Hypothesis]], options: SearchOptions
    ) -> list[Translation]:
        by_line: list[list[list[Hypothesis]]] = [[] for _ in lines]
        for part, hypotheses in zip(parts, found, strict=True):
            by_line[part.line].append(hypotheses)
        results = [self._assemble(line, hypotheses, options) for line, hypotheses in zip(lines, by_line, strict=True)]
        if (source := self._loaded.tokenizers.source).type != "bpe":  # which spells anything, in bytes if need be
            for line in {part.line for part in parts if source.unknown in part.ids}:
                results[line] = results[line]._replace(shortfall=_UNKNOWN)
        return results

    def _assemble(self, line: str, found: list[list[Hypothesis]], options: SearchOptions) -> Translation:
        """The nth candidate joins each piece's nth hypothesis, or its last if it has fewer."""
        decode = self._loaded.tokenizers.target.decode
        if len(found) == options.nbest == 1:  # as nearly always, and worth its own quick way
            best = found[0][0]
            return Translation(line, [Candidate(normalize(decode(best.tokens)), best.score)], 1, best.capped)
        candidates = []
        for rank in range(options.nbest):
            chosen = [hypotheses[min(rank, len(hypotheses) - 1)] for hypotheses in found]
            length = sum(len(hypothesis.tokens) + 1 for hypothesis in chosen) or 1
            score = sum(hypothesis.log_prob for hypothesis in chosen) / length**options.length_penalty
            candidates.append(Candidate(normalize(pieces.join([decode(one.tokens) for one in chosen])), score))
        candidates.sort(key=lambda candidate: -candidate.score)
        return Translation(line, candidates, len(found), any(hypotheses[0].capped for hypotheses in found))


def _batches(order: list[int], lengths: Sequence[int], tokens: int, threads: int) -> list[list[int]]:
    """Of at most so many tokens. For several threads the last ones are smaller, so that no thread waits long."""
    batches: list[list[int]] = []
    left, done = sum(lengths), 0
    least = max(64, min(tokens // 4, left // threads + 1))
    while done < len(order):
        size = tokens if threads == 1 else min(tokens, max(least, left // (2 * threads)))
        batches.append(batch := next(group_by_tokens((order[i] for i in range(done, len(order))), lengths, size)))
        left, done = left - sum(lengths[i] for i in batch), done + len(batch)
    return batches


def _writing(target: Tokenizer) -> tuple[list[int], list[int]]:
    """The unwritable tokens, and the visible ones. A marker is written only where a constraint asks for it."""
    ours = {*MARKERS, SYNTHETIC}
    marks = {id for id, token in enumerate(target.tokens()) if token in ours}
    return [*target.suppressed_tokens(), *marks], [id for id in target.visible() if id not in marks]
