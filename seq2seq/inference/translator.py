"""The translation pipeline. Plain lines, catalogues, validation and Python all go through `Translator.run`.

    memory -> glossary -> mask -> split and tokenise -> search -> detokenise -> restore -> check -> align

A stage is a function over `Line`s. It passes over a line that does not concern it, so a plain line costs next to
nothing outside the tokenizer and the search. A stage that can answer a line itself takes it out of the later ones.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from seq2seq.caching import cached_property
from seq2seq.data.lines import too_long
from seq2seq.data.tokenizers.markers import markers_of
from seq2seq.errors import InputError
from seq2seq.inference import checks, glossary, protection, segmentation
from seq2seq.inference.decoding import BatchDecoder
from seq2seq.inference.lines import Line, unanswered
from seq2seq.inference.options import DecodingOptions
from seq2seq.inference.reporting import StreamReport
from seq2seq.inference.results import Result
from seq2seq.kernels import Workers
from seq2seq.storage.loaded_model import LoadedModel

if TYPE_CHECKING:
    from seq2seq.inference.constraints import ConstrainedDecoder


class Translator:
    """Translates with one model or ensemble. It keeps nothing between calls, so several threads may share it."""

    def __init__(self, loaded: LoadedModel, workers: Workers) -> None:
        self.loaded, self._workers = loaded, workers
        self._decoder = BatchDecoder(loaded, workers)

    def translate(self, sources: Sequence[str], options: DecodingOptions) -> list[Result]:
        """Translate these lines, and log nothing."""
        lines = _as_lines(sources, 1, options)
        self.run(lines, options)
        return [line.to_result(options.nbest) for line in lines]

    def stream(self, windows: Iterable[Sequence[str]], options: DecodingOptions) -> Iterator[list[Result]]:
        """Translate one window of lines at a time. After the last one, log how many lines had each warning."""
        report = StreamReport(options)
        for sources in windows:
            lines = _as_lines(sources, report.line_count + 1, options)
            self.run(lines, options)
            report.add(lines)
            yield [line.to_result(options.nbest) for line in lines]
        report.log()

    def run(self, lines: Sequence[Line], options: DecodingOptions) -> None:
        """Take the lines through all stages. Afterwards each one has a translation and its warnings."""
        _check_lengths(lines)
        if options.memory:
            options.memory.recall(lines)
        new = unanswered(lines)
        self._translate_with_model(new, options)
        if not options.max_length:  # The phrases of a line could not keep to that limit together.
            self._translate_between_placeholders(unanswered(new), options)
        protection.leave_untranslated(unanswered(new))
        checks.add_warnings(new, self.loaded.tokenizers.source, options)
        if options.alignment:
            from seq2seq.inference.word_links import add_alignments

            add_alignments(lines, self.loaded, self._workers)

    def _translate_with_model(self, lines: Sequence[Line], options: DecodingOptions) -> None:
        """Translate the lines. One stays unanswered if the search finds no output with all its placeholders."""
        if options.glossary:
            glossary.find_terms(lines, options.glossary, self.loaded.text)
        if protected := [line for line in lines if line.scan]:
            protection.mask(protected, self._markers)
        lines = unanswered(lines)
        segmentation.tokenize(lines, self.loaded, options, self._workers.count)
        self._search(lines, options)
        segmentation.detokenize(lines, self.loaded.tokenizers.target, options)
        protection.restore(lines)

    def _search(self, lines: Sequence[Line], options: DecodingOptions) -> None:
        """Search freely where that may be enough, and then with constraints wherever something is still missing."""
        free = [piece for line in lines for piece in line.pieces if not piece.stand_ins]
        for piece, hypotheses in zip(free, self._decoder.search(free, options), strict=True):
            piece.hypotheses = hypotheses
        if constrained := [line for line in lines if line.scan or line.terms]:
            self._constrained_decoder.enforce(constrained, options)

    def _translate_between_placeholders(self, lines: Sequence[Line], options: DecodingOptions) -> None:
        """Translate each phrase between two placeholders by itself, which works with any model."""
        if lines:
            from seq2seq.inference.phrases import PhraseFallback

            fallback = PhraseFallback(lines)
            self._translate_with_model(fallback.phrases, replace(options, nbest=1))
            fallback.answer_lines()

    @cached_property
    def _markers(self) -> list[str]:
        return markers_of(self.loaded.tokenizers.source, self.loaded.tokenizers.target)

    @cached_property
    def _constrained_decoder(self) -> ConstrainedDecoder:
        # Imported here, so that a plain line does not wait for the placeholders' patterns to be compiled.
        from seq2seq.inference.constraints import ConstrainedDecoder

        return ConstrainedDecoder(self._decoder, self.loaded.tokenizers.target)


def _as_lines(sources: Sequence[str], first_number: int, options: DecodingOptions) -> list[Line]:
    placeholders = options.placeholders
    return [
        Line(source, number, placeholders.scan(source) if placeholders else None)
        for number, source in enumerate(sources, first_number)
    ]


def _check_lengths(lines: Sequence[Line]) -> None:
    for line in lines:
        if too_long(line.source):
            raise InputError(f"Line {line.number} is longer than the limit of 1 MB. Give one sentence at a time.")
