"""The stage that protects real text: it makes a piece of each sentence of a line, with stand-ins for its spans.

A span gets a stand-in at once unless the model may do better than copy it. It may inflect a name or a glossary term,
or change the separators of a number if it has seen many. Then it has one try, and if it fails, `with_all_masked` is
translated. A model with no markers has that try with all but addresses and unseen characters.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from seq2seq.config.protections import Protection
from seq2seq.inference.lines import Line, Piece
from seq2seq.inference.options import DecodingOptions
from seq2seq.inference.protected_sentence import ProtectedSentence, overlap
from seq2seq.inference.warning_codes import WarningCode
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.text.lexicon import Lexicon
from seq2seq.text.normalization import normalize
from seq2seq.text.preprocessing import Preprocessor, Sentence
from seq2seq.text.spans import Span, blanked
from seq2seq.text.special_tokens import Tags
from seq2seq.text.stand_ins import mask

if TYPE_CHECKING:
    from seq2seq.inference.terms import Term, TermPlace

_PIECES_FOR_THREADS = 100
_ENOUGH_DIGITS = 3000  # in the training sources. A model that has seen fewer changes most long numbers.
_DIGIT_STAND_INS = 6  # A model with no markers gets digits. It loses track of more, as it does of more markers.


class PieceMaker:
    """Makes the pieces of the lines that need protection, for one model and one set of protections."""

    def __init__(
        self, loaded: LoadedModel, lexicon: Lexicon, protections: Collection[Protection], markers: Sequence[str]
    ) -> None:
        self._loaded, self._markers = loaded, markers
        self.preprocessor = Preprocessor(lexicon, protections, loaded.text.source_lang)
        # A model that has hardly seen a digit, and has no markers, would tack a stand-in on just as it does a term.
        self._masks_terms = bool(markers) or not lexicon.is_rare("9")
        digits = sum(count for character, count in lexicon.characters.items() if character.isdecimal())
        self._knows_numbers = digits >= _ENOUGH_DIGITS or not lexicon.complete

    def make_pieces(self, lines: Sequence[Line], options: DecodingOptions, threads: int) -> None:
        """Give each line a piece for each sentence. A line with nothing to translate is answered with a copy."""
        for line in lines:
            source = self._loaded.text.as_source(line.masked.text if line.masked else line.source, keep_case=True)
            tags, text = self._loaded.tag_set.split(source)
            sentences = self.preprocessor.sentences(
                text := text.strip(), options.split_sentences, _placeholders_of(line)
            )
            line.pieces = [piece for one in sentences for piece in self._pieces(line, one, tags, options)]
            if not sentences:
                line.answer(text)
        pieces = [piece for line in lines for piece in line.pieces]
        self.encode(pieces, threads if len(pieces) > _PIECES_FOR_THREADS else 1)
        for line in lines:
            if any(len(piece.ids) > self._loaded.text.far_longer for piece in line.pieces):
                line.pieces = [part for piece in line.pieces for part in self._cut(line, piece, options)]
                line.warnings.append(WarningCode.LONG_SOURCE)
            for index, piece in enumerate(line.pieces):
                piece.position = line.number, index
            if options.glossary:  # A word inside an address has turned out to be no term.
                line.terms = list(dict.fromkeys(term for piece in line.pieces for term in _terms_of(piece)))

    def with_all_masked(self, line: Line, piece: Piece) -> Piece:
        """Return a new piece in which every number, name and term has a stand-in. It is not encoded yet."""
        assert piece.protected
        return self._piece(line, piece.protected, piece.protected.sentence.all_spans(), piece.protected.terms, piece)

    def with_none_masked(self, line: Line, piece: Piece) -> Piece:
        """Return a new piece with no stand-ins of ours, for a model that cannot write them."""
        assert piece.protected
        return self._piece(line, piece.protected, (), (), piece)

    def encode(self, pieces: Sequence[Piece], threads: int = 1) -> None:
        encoded = self._loaded.tokenizers.source.encode([piece.text for piece in pieces], threads)
        for piece, ids in zip(pieces, encoded, strict=True):
            piece.ids = ids

    def _pieces(self, line: Line, sentence: Sentence, tags: Tags, options: DecodingOptions) -> Iterator[Piece]:
        """Yield the sentence's piece, or those of its halves if it has more spans than the model has stand-ins."""
        # The line's terms were found before its case was changed, so here they match in any case.
        places = options.glossary.places_in(sentence.text, in_any_case=line.terms) if options.glossary else []
        if places and sentence.spans:
            in_spans = blanked(" " * len(sentence.text), sentence.spans) + " "
            places = [one for one in places if not _is_part_of_span(one, in_spans)]
        all_spans = sentence.all_spans()
        if (all_spans or places) and not options.sampling:
            placeholders = sum(one in sentence.text for one in _placeholders_of(line))
            room = max(len(self._markers) - placeholders, 0) or _DIGIT_STAND_INS
            if len(all_spans) + len(places) > room and (halves := self._halves(line, sentence)):
                yield from (piece for half in halves for piece in self._pieces(line, half, tags, options))
                return
        to_mask = [] if options.sampling else self._masked_at_once(sentence, all_spans, places)
        protected = ProtectedSentence(
            sentence, tags, places if self._masks_terms else (), language=self._loaded.text.target_lang
        )
        piece = self._piece(line, protected, to_mask, ())
        if not self._masks_terms:
            piece.terms = list(dict.fromkeys(place.term for place in places))
        yield piece

    def _masked_at_once(self, sentence: Sentence, all_spans: list[Span], terms: Sequence[TermPlace]) -> list[Span]:
        if not self._markers:
            return [span for span in all_spans if span.always_masked]
        to_try: list[Span | TermPlace] = [*terms]
        to_try += sentence.names if sentence.names_inflect else ()
        to_try += sentence.numbers if self._knows_numbers else ()
        return [span for span in all_spans if span.always_masked or not any(overlap(span, one) for one in to_try)]

    def _piece(
        self,
        line: Line,
        protected: ProtectedSentence,
        to_mask: Sequence[Span],
        terms: Sequence[TermPlace],
        like: Piece | None = None,
    ) -> Piece:
        text = protected.sentence.text
        placeholders = [stand_in for stand_in in _placeholders_of(line) if stand_in in text]
        protected = protected._replace(masked=None, masked_terms=()) if protected.masked else protected
        if to_mask or terms:
            others = [span for span in to_mask if not any(overlap(span, one) for one in terms)]  # A term wins.
            places: list[Span | TermPlace] = [*others, *terms]
            places.sort(key=lambda place: place.start)
            markers = [marker for marker in self._markers if marker not in text]
            if masked := mask(text, places, markers, set_off=True):
                masked_terms = [(index, place) for index, place in enumerate(places) if not isinstance(place, Span)]
                for index, place in masked_terms:
                    masked.originals[index] = place.term.translations[0]
                text, protected = masked.text, protected._replace(masked=masked, masked_terms=masked_terms)
        stand_ins = [*placeholders, *protected.masked.stand_ins] if protected.masked else placeholders
        text = protected.tags.attach(normalize(text, self._loaded.text.lowercase))
        piece = Piece(text, [], stand_ins=stand_ins, protected=protected)
        if like:
            piece.position, piece.terms = like.position, like.terms
        return piece

    def _cut(self, line: Line, piece: Piece, options: DecodingOptions) -> Iterator[Piece]:
        """Yield the piece if it is no longer than the model's longest source, and otherwise those of its halves."""
        assert piece.protected
        is_short = len(piece.ids) - 1 <= self._loaded.text.longest_source
        if is_short or not (halves := self._halves(line, piece.protected.sentence)):
            yield piece
            return
        parts = [part for half in halves for part in self._pieces(line, half, piece.protected.tags, options)]
        self.encode(parts)
        for part in parts:
            yield from self._cut(line, part, options)

    def _halves(self, line: Line, sentence: Sentence) -> list[Sentence]:
        texts = sentence.halves()
        if not all(texts):
            return []
        first, second = (self.preprocessor.as_it_is(text, _placeholders_of(line)) for text in texts)
        if sentence.upper:
            first, second = (_in_upper_case(half) for half in (first, second))
        return [replace(first, before=sentence.before), replace(second, after=sentence.after)]


def _is_part_of_span(term: TermPlace, in_spans: str) -> bool:
    """Tell whether a span runs on past an end of the term, as in dog@example.org. `in_spans` has "m" for each span."""
    return "mm" in (in_spans[max(term.start - 1, 0) : term.start + 1], in_spans[term.stop - 1 : term.stop + 1])


def _terms_of(piece: Piece) -> list[Term]:
    return [*piece.terms, *(place.term for place in piece.protected.terms)] if piece.protected else []


def _in_upper_case(sentence: Sentence) -> Sentence:
    return replace(sentence, upper=True, spans=[span._replace(always_masked=True) for span in sentence.spans])


def _placeholders_of(line: Line) -> Sequence[str]:
    return line.masked.stand_ins if line.masked else ()
