"""The translation pipeline. Plain lines, catalogues, validation and Python all go through `Translator.run`.

    memory -> glossary -> mask -> split, protect and tokenise -> search -> detokenise -> restore -> check -> align

A stage is a function over `Line`s. It passes over a line that does not concern it, so a plain line costs next to
nothing outside the tokenizer and the search. A stage that can answer a line itself takes it out of the later ones.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING
from unicodedata import category

from seq2seq.caching import cached_property
from seq2seq.config.protections import WITHOUT_TRAINING, Protection
from seq2seq.data.lines import too_long
from seq2seq.data.tokenizers.markers import markers_of
from seq2seq.errors import InputError
from seq2seq.inference import confidence, glossary, placeholder_masking, segmentation
from seq2seq.inference.checks import Checker
from seq2seq.inference.lines import Line, unanswered
from seq2seq.inference.options import DecodingOptions
from seq2seq.inference.reporting import StreamReport
from seq2seq.inference.results import Result
from seq2seq.inference.searching import Searcher
from seq2seq.inference.unseen_letters import mask_unseen_letters
from seq2seq.kernels import Workers
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.text.lexicon import Lexicon

if TYPE_CHECKING:
    from seq2seq.inference.real_text import PieceMaker

_LINES_IN_A_PART = 2000


class Translator:
    """Translates with one model or ensemble. It keeps nothing between calls, so several threads may share it."""

    def __init__(self, loaded: LoadedModel, workers: Workers) -> None:
        self.loaded, self._workers = loaded, workers
        self._searcher, self._checker = Searcher(loaded, workers), Checker(loaded)
        self._calibration = loaded.calibration or confidence.default_calibration(loaded)
        tuned = {one.target_lang: one for one in loaded.search_defaults}
        self._search_defaults = tuned.get(loaded.text.target_lang if loaded.text.target_langs else None)
        self._by_language: dict[str | None, Translator] = {}
        self._asked_languages: set[str] = set()  # of a model that has only one, which warns once of each other

    def for_language(self, asked: str | None) -> Translator:
        """Return the translator into one of a multilingual model's languages. Any other model has only this one."""
        if not self.loaded.text.target_langs:
            if asked and asked not in self._asked_languages:
                self._asked_languages.add(asked)
                self.loaded.text.warn_unless_into(asked)
            return self
        loaded = self.loaded.for_language(asked)
        if (name := loaded.text.target_lang) not in self._by_language:
            self._by_language[name] = Translator(loaded, self._workers)
        return self._by_language[name]

    def protections(self, options: DecodingOptions) -> Collection[Protection]:
        """Return the protections for real text that are applied with these options."""
        if options.raw:
            return ()
        return self.loaded.text.protections or (WITHOUT_TRAINING if options.guard else ())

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
        """Take the lines through all stages. Afterwards each one has a translation, warnings and a confidence."""
        _check_lengths(lines)
        options = options.with_defaults(self._search_defaults)
        if options.memory:
            options.memory.recall(lines)
        new = unanswered(lines)
        self._translate_with_model(new, options)
        if not options.max_length:  # The phrases of a line could not keep to that limit together.
            self._translate_between_placeholders(unanswered(new), options)
        placeholder_masking.leave_untranslated(unanswered(new))
        self._checker.check_terms(new)
        if options.alignment:
            self.align(lines)

    def align(self, lines: Sequence[Line]) -> None:
        """Give finished lines their word alignments."""
        from seq2seq.inference.word_links import add_alignments

        add_alignments(lines, self.loaded, self._workers)

    def _translate_with_model(self, lines: Sequence[Line], options: DecodingOptions) -> None:
        """Translate the lines. One stays unanswered if the search finds no output with all its placeholders."""
        if options.glossary:
            glossary.find_terms(lines, options.glossary, self.loaded.text)
        if protected := [line for line in lines if line.scan]:
            keeps_addresses = Protection.SPANS in self.protections(options)
            placeholder_masking.mask(protected, self._markers, bool(self.loaded.text.protections), keeps_addresses)
        lines = unanswered(lines)
        self._search_in_parts(lines, options)
        placeholder_masking.restore(lines)

    def _search_in_parts(self, lines: Sequence[Line], options: DecodingOptions) -> None:
        """Take the lines from their text to their checked translations.

        Many lines go in parts. While one is searched, a thread finishes the part before it and prepares the next.
        """
        count = len(lines) // _LINES_IN_A_PART
        if count < 2 or self._workers.count == 1:
            self._tokenize(lines, options, self._workers.count)
            self._search_and_finish(unanswered(lines), options)
            return
        parts: list[list[Line]] = []
        put_off: list[Line] = []  # They may need further searches, which are slow in small batches.

        def prepare(index: int, threads: int) -> None:
            part = lines[len(lines) * index // count : len(lines) * (index + 1) // count]
            self._tokenize(part, options, threads)
            put_off.extend(line for line in unanswered(part) if not line.is_simple)
            parts.append([line for line in unanswered(part) if line.is_simple])

        def work_around(index: int) -> None:
            if index + 1 < count:
                prepare(index + 1, threads=1)
            elif len(put_off) < len(parts[index]) // 2:  # Many would keep this one thread busy long after the others.
                self._search_and_finish(put_off, options)
                put_off.clear()
            if index > 0:
                self._finish(parts[index - 1], options)

        prepare(0, self._workers.count)
        for index in range(count):
            with self._workers.beside(work_around, index):
                self._searcher.search(parts[index], options, None)
        self._finish(parts[-1], options)
        self._search_and_finish(put_off, options)

    def _search_and_finish(self, lines: Sequence[Line], options: DecodingOptions) -> None:
        is_protected = any(piece.protected for line in lines if not line.is_simple for piece in line.pieces)
        self._searcher.search(lines, options, self._piece_maker if is_protected else None)
        self._finish(lines, options)

    def _finish(self, lines: Sequence[Line], options: DecodingOptions) -> None:
        """Take the lines through the stages after the search."""
        segmentation.detokenize(lines, self.loaded.tokenizers.target, options)
        self._check([line for line in lines if line.nbest])

    def _tokenize(self, lines: Sequence[Line], options: DecodingOptions, threads: int) -> None:
        """Give the lines their pieces."""
        profile, are_protected = self.loaded.text, bool(self.protections(options))
        for line in lines:
            line.text = profile.as_source(line.masked.text if line.masked else line.source)
        if are_protected or self._expects_real_text:
            self._find_plain(lines, are_protected)
        needing_care = [line for line in lines if line.terms or not line.is_plain] if are_protected else []
        if needing_care:
            self._piece_maker.make_pieces(needing_care, options, threads)
            lines = [line for line in lines if line.is_plain and not line.terms]
        segmentation.tokenize(lines, self.loaded, options, threads)
        if profile.copies_letters and not (options.raw or options.sampling):
            mask_unseen_letters(lines, self.loaded)

    def _find_plain(self, lines: Sequence[Line], are_protected: bool) -> None:
        """Tell the lines with something to protect or to check from the others, which are spared that work."""
        lexicon, tag_set = self.lexicon, self.loaded.tag_set
        has_tags = bool(tag_set.prefixes or tag_set.features)
        any_case = not (are_protected or lexicon.complete)  # Capitals are then neither changed nor taken for names.
        for line in lines:
            text = tag_set.strip(line.text).strip() if has_tags else line.text
            if text and (share := lexicon.unknown_share(text, any_case)) != 0:
                line.is_plain, line.unknown_share = share is not None, share or 0.0

    def _check(self, lines: Sequence[Line]) -> None:
        if not_plain := [line for line in lines if line.pieces and not line.is_plain]:
            self._checker.check_real_text(not_plain, self._piece_maker.preprocessor)
        self._checker.check(lines)
        confidence.add_confidence(lines, self._calibration)

    @cached_property
    def _expects_real_text(self) -> bool:
        """Whether a lost number or span earns a warning. A model with no word on that is taken to translate."""
        protections = self.loaded.text.protections
        return not self.loaded.tokenizers.source.splits_into_characters if protections is None else bool(protections)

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
    def _piece_maker(self) -> PieceMaker:
        """It has the model's own protections. If those are none, it has the ones that --guard gives."""
        from seq2seq.inference.real_text import PieceMaker

        protections = frozenset(self.loaded.text.protections or WITHOUT_TRAINING)
        if self.loaded.text.lowercase:  # All that such a model writes is in lower case.
            protections -= {Protection.CASE}
        return PieceMaker(self.loaded, self.lexicon, protections, self._markers)

    @cached_property
    def lexicon(self) -> Lexicon:
        """The model's own, or else what its tokenizer gives away."""
        source = self.loaded.tokenizers.source
        if self.loaded.lexicon:
            return self.loaded.lexicon
        tokens = source.tokens()  # The "<" of "<unk>" is no character that the model knows.
        # A sign that fine-tuning has added has had few examples, so a stand-in still keeps it better.
        first_added, _ = self.loaded.text.original_tokens or (source.size, None)
        known = (tokens[id] for id in source.visible() if id < first_added or category(tokens[id][0])[0] in "LM")
        return Lexicon.from_tokens(filter(None, source.words()), known)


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
