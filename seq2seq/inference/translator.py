"""Lines in, translations out: tokenising, batching by length, and the search."""

import logging
import math
import numbers
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from seq2seq.data.batch import Sentences, group_by_tokens
from seq2seq.data.lines import too_long
from seq2seq.data.text import normalize
from seq2seq.errors import InputError
from seq2seq.inference import pieces
from seq2seq.inference.folder import Bundle
from seq2seq.kernels import Workers
from seq2seq.search.beam import Alphabet, Hypothesis, beam_search

log = logging.getLogger(__name__)

MAX_BEAM = 1000
SPARE_TOKENS = 10  # that an output may have beyond its ratio to the source, which says little about short ones
_BATCH_ROWS = 4096  # source tokens times the beam, in a batch of the default size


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
        limits = {"beam": MAX_BEAM, "nbest": MAX_BEAM, "max_length": 10**5, "batch_tokens": 10**9, "no_repeat_ngram": 100}
        for name, limit in limits.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, numbers.Integral) and 1 <= int(value) <= limit):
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

    @property
    def text(self) -> str:
        return self.nbest[0].text


class Translator:
    def __init__(self, bundle: Bundle, workers: Workers) -> None:
        self._bundle, self._workers, self._model = bundle, workers, bundle.translation_model()
        target = bundle.tokenizers.target
        self._alphabet = Alphabet(target.size, target.end, target.unwritable(), target.visible())

    def stream(self, windows: Iterable[Sequence[str]], options: SearchOptions) -> Iterator[list[Translation]]:
        """Translate one window of lines at a time, and warn of the lines that were cut up or cut off."""
        lines = cut_up = capped = 0
        for window in windows:
            translations = self.translate(window, options)
            for translation in translations:
                lines += 1
                capped += translation.capped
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

    def translate(self, lines: Sequence[str], options: SearchOptions) -> list[Translation]:
        encoded = self._encode(lines, options.split_sentences)
        found = iter(self._search([ids for line in encoded for ids in line], options))
        return [
            self._assemble(line, [next(found) for _ in parts], options)
            for line, parts in zip(lines, encoded, strict=True)
        ]

    def _encode(self, lines: Sequence[str], split: bool) -> list[list[list[int]]]:
        """The pieces of each line: none if it is blank, and nearly always one."""
        for number, line in enumerate(lines, 1):
            if too_long(line):
                raise InputError(f"Line {number} is longer than the limit of 1 MB. Give one sentence at a time.")
        tokenizer, profile = self._bundle.tokenizers.source, self._bundle.text
        texts = [normalize(line, profile.lowercase) for line in lines]
        far_longer = profile.longest_source * 5 // 4 + SPARE_TOKENS
        if split:
            return [pieces.cut(text, tokenizer, far_longer) for text in texts]
        return [
            [] if not text else [ids] if len(ids) <= far_longer else pieces.cut(text, tokenizer, profile.longest_source)
            for text, ids in zip(texts, tokenizer.encode(texts), strict=True)
        ]

    def _search(self, sources: list[list[int]], options: SearchOptions) -> list[list[Hypothesis]]:
        lengths = [len(ids) for ids in sources]
        ratio = self._bundle.text.length_ratio

        def search(group: list[int]) -> list[list[Hypothesis]]:
            caps = [options.max_length or math.ceil(ratio * (lengths[i] - 1)) + SPARE_TOKENS for i in group]
            decoding = self._model.start(Sentences.of([sources[i] for i in group]))
            return beam_search(decoding, self._alphabet, caps, options.width, options.length_penalty, options.no_repeat_ngram)

        # Sentences of one length end at about the same step. The longest go first, so that threads end together.
        longest_first = sorted(range(len(sources)), key=lambda i: -lengths[i])
        share = max(64, sum(lengths) // self._workers.count + 1)
        tokens = min(options.batch_tokens or _BATCH_ROWS // options.width, share)
        groups = list(group_by_tokens(longest_first, lengths, tokens))
        found = dict(
            zip(longest_first, (one for many in self._workers.map(search, groups) for one in many), strict=True)
        )
        return [found[i] for i in range(len(sources))]

    def _assemble(self, line: str, found: list[list[Hypothesis]], options: SearchOptions) -> Translation:
        """The nth candidate joins each piece's nth hypothesis, or its last if it has fewer."""
        decode = self._bundle.tokenizers.target.decode
        candidates = []
        for rank in range(options.nbest):
            chosen = [hypotheses[min(rank, len(hypotheses) - 1)] for hypotheses in found]
            length = sum(len(hypothesis.tokens) + 1 for hypothesis in chosen) or 1
            score = sum(hypothesis.log_prob for hypothesis in chosen) / length**options.length_penalty
            candidates.append(Candidate(normalize(pieces.join([decode(one.tokens) for one in chosen])), score))
        candidates.sort(key=lambda candidate: -candidate.score)
        return Translation(line, candidates, len(found), any(hypotheses[0].capped for hypotheses in found))
