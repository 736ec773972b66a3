"""The stages that protect real text: from a line to pieces with stand-ins, and from a hypothesis back to text.

A span gets a stand-in at once unless the model may do better than copy it. It may inflect a name or a glossary term,
or change the separators of a number if it has seen many. Then it has one try, and if it fails, `with_all_hidden` is
translated. A model with no markers has that try with all but addresses and unseen characters.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from seq2seq.config.protections import Protection
from seq2seq.inference.lines import Line, Piece
from seq2seq.inference.options import DecodingOptions
from seq2seq.inference.warning_codes import WarningCode
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.text import casing
from seq2seq.text.lexicon import Lexicon
from seq2seq.text.normalization import is_in_word, normalize
from seq2seq.text.protected import Protector, Sentence
from seq2seq.text.spans import Span, is_kept
from seq2seq.text.special_tokens import MARKER, Tags
from seq2seq.text.stand_ins import Masked, mask

if TYPE_CHECKING:
    from seq2seq.inference.glossary import TermPlace

_PIECES_FOR_THREADS = 100
_ENOUGH_DIGITS = 3000  # in the training sources. A model that has seen fewer changes most long numbers.
_DIGIT_STAND_INS = 6  # A model with no markers gets digits. It loses track of more, as it does of more markers.


class Guarded(NamedTuple):
    """A piece's sentence, and how the piece's text was made of it."""

    sentence: Sentence
    tags: Tags
    terms: Sequence[TermPlace]  # the glossary's, unless the search's constraints see to those
    masked: Masked | None = None
    hidden_terms: Sequence[tuple[int, TermPlace]] = ()  # each with the index of its stand-in
    language: str | None = None  # the target's

    @property
    def has_words(self) -> bool:
        """Whether anything but stand-ins is left to translate."""
        return not self.masked or any(map(str.isalpha, self.masked.text))

    @property
    def has_something_to_keep(self) -> bool:
        return bool(self.sentence.numbers or self.sentence.spans or self.sentence.names or self.terms)

    def restore(self, output: str) -> str | None:
        """Put the spans back into the model's output. Return None unless it has each stand-in exactly once."""
        return self.masked.restore(_set_off(output, self.masked)) if self.masked else output

    def sentence_to_check(self) -> Sentence:
        """Return the sentence without the names and numbers that a term of the glossary translates."""
        if not self.terms:
            return self.sentence

        def outside_terms(found: Sequence[Span]) -> list[Span]:
            return [span for span in found if span.hidden or not any(_overlap(span, term) for term in self.terms)]

        numbers, spans, names = map(outside_terms, (self.sentence.numbers, self.sentence.spans, self.sentence.names))
        is_whole = len(numbers) == len(self.sentence.numbers)  # The numbers are checked all together or not at all.
        return replace(self.sentence, numbers=numbers if is_whole else (), spans=spans, names=names)

    def is_faithful(self, output: str) -> bool:
        """Tell whether the model's output has all of the sentence's numbers, spans, names and terms."""
        text, sentence = self.restore(output), self.sentence_to_check()
        if text is None or not (sentence.keeps_numbers(text) and sentence.keeps_spans(text)):
            return False
        return all(place.term.is_used_in(text) for place in self.terms)

    def finish(self, output: str) -> str:
        """Return the translation that the user gets. The output has to have the stand-ins."""
        sentence, guarded, output = self.sentence, self, normalize(output)
        if sentence.upper:
            output = casing.to_upper(output, self.language)
            if self.masked:
                as_they_are = [sentence.text[start:stop] for start, stop, _ in sentence.spans]
                originals = [
                    text if any(span in text for span in as_they_are) else casing.to_upper(text, self.language)
                    for text in self.masked.originals
                ]
                guarded = self._replace(masked=self.masked._replace(originals=originals))
        text = guarded.restore(output)
        assert text is not None
        if self.hidden_terms and sentence.text[0].isupper() and self._begins_with_term(output):
            text = text[0].upper() + text[1:]
        return sentence.before + text + sentence.after

    def _begins_with_term(self, output: str) -> bool:
        assert self.masked
        return any(output.startswith(self.masked.stand_ins[index]) for index, _ in self.hidden_terms)


class RealText:
    """Makes the pieces of the lines that need protection, for one model and one set of protections."""

    def __init__(
        self, loaded: LoadedModel, lexicon: Lexicon, protections: Collection[Protection], markers: Sequence[str]
    ) -> None:
        self._loaded, self._markers = loaded, markers
        self.protector = Protector(lexicon, protections, loaded.text.source_lang)
        # A model that has hardly seen a digit, and has no markers, would tack a stand-in on just as it does a term.
        self._hides_terms = bool(markers) or not lexicon.is_rare("9")
        digits = sum(count for character, count in lexicon.characters.items() if character.isdecimal())
        self._knows_numbers = digits >= _ENOUGH_DIGITS or not lexicon.complete

    def make_pieces(self, lines: Sequence[Line], options: DecodingOptions, threads: int) -> None:
        """Give each line a piece for each sentence. A line with nothing to translate is answered with a copy."""
        for line in lines:
            source = self._loaded.text.as_source(line.masked.text if line.masked else line.source, keep_case=True)
            tags, text = self._loaded.tag_set.split(source)
            sentences = self.protector.sentences(text, options.split_sentences, _placeholders_of(line))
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

    def with_all_hidden(self, line: Line, piece: Piece) -> Piece:
        """Return a new piece in which every number, name and term has a stand-in. It is not encoded yet."""
        assert piece.guarded
        return self._piece(line, piece.guarded, piece.guarded.sentence.all_spans(), piece.guarded.terms, piece)

    def with_none_hidden(self, line: Line, piece: Piece) -> Piece:
        """Return a new piece with no stand-ins of ours, for a model that cannot write them."""
        assert piece.guarded
        return self._piece(line, piece.guarded, (), (), piece)

    def encode(self, pieces: Sequence[Piece], threads: int = 1) -> None:
        encoded = self._loaded.tokenizers.source.encode([piece.text for piece in pieces], threads)
        for piece, ids in zip(pieces, encoded, strict=True):
            piece.ids = ids

    def _pieces(self, line: Line, sentence: Sentence, tags: Tags, options: DecodingOptions) -> Iterator[Piece]:
        """Yield the sentence's piece, or those of its halves if it has more spans than the model has stand-ins."""
        places = options.glossary.places_in(sentence.text) if options.glossary and line.terms else []
        all_spans = sentence.all_spans()
        if all_spans and not options.sampling:
            placeholders = sum(one in sentence.text for one in _placeholders_of(line))
            room = max(len(self._markers) - placeholders, 0) or _DIGIT_STAND_INS
            if len(all_spans) > room and (halves := self._halves(line, sentence)):
                yield from (piece for half in halves for piece in self._pieces(line, half, tags, options))
                return
        hidden = [] if options.sampling else self._hidden_at_once(sentence, all_spans, places)
        guarded = Guarded(sentence, tags, places if self._hides_terms else (), language=self._loaded.text.target_lang)
        piece = self._piece(line, guarded, hidden, ())
        if not self._hides_terms:
            piece.terms = list(dict.fromkeys(place.term for place in places))
        yield piece

    def _hidden_at_once(self, sentence: Sentence, all_spans: list[Span], terms: Sequence[TermPlace]) -> list[Span]:
        if not self._markers:
            return [span for span in all_spans if span.hidden]
        to_try: list[Span | TermPlace] = [*terms]
        to_try += sentence.names if sentence.names_inflect else ()
        to_try += sentence.numbers if self._knows_numbers else ()
        return [span for span in all_spans if span.hidden or not any(_overlap(span, one) for one in to_try)]

    def _piece(
        self,
        line: Line,
        guarded: Guarded,
        hidden: Sequence[Span],
        terms: Sequence[TermPlace],
        like: Piece | None = None,
    ) -> Piece:
        text = guarded.sentence.text
        placeholders = [stand_in for stand_in in _placeholders_of(line) if stand_in in text]
        guarded = guarded._replace(masked=None, hidden_terms=()) if guarded.masked else guarded
        if hidden or terms:
            # A term wins over a name or a number that it overlaps, but not over an address.
            terms = [one for one in terms if not any(span.hidden and _overlap(span, one) for span in hidden)]
            others = [span for span in hidden if not any(_overlap(span, one) for one in terms)]
            places: list[Span | TermPlace] = [*others, *terms]
            places.sort(key=lambda place: place.start)
            markers = [marker for marker in self._markers if marker not in text]
            if masked := mask(text, places, markers, avoid=text, set_off=True):
                hidden_terms = [(index, place) for index, place in enumerate(places) if not isinstance(place, Span)]
                for index, place in hidden_terms:
                    masked.originals[index] = place.term.translations[0]
                text, guarded = masked.text, guarded._replace(masked=masked, hidden_terms=hidden_terms)
        stand_ins = [*placeholders, *guarded.masked.stand_ins] if guarded.masked else placeholders
        text = guarded.tags.attach(normalize(text, self._loaded.text.lowercase))
        piece = Piece(text, [], stand_ins=stand_ins, guarded=guarded)
        if like:
            piece.position, piece.terms = like.position, like.terms
        return piece

    def _cut(self, line: Line, piece: Piece, options: DecodingOptions) -> Iterator[Piece]:
        """Yield the piece if it is no longer than the model's longest source, and otherwise those of its halves."""
        assert piece.guarded
        is_short = len(piece.ids) - 1 <= self._loaded.text.longest_source
        if is_short or not (halves := self._halves(line, piece.guarded.sentence)):
            yield piece
            return
        parts = [part for half in halves for part in self._pieces(line, half, piece.guarded.tags, options)]
        self.encode(parts)
        for part in parts:
            yield from self._cut(line, part, options)

    def _halves(self, line: Line, sentence: Sentence) -> list[Sentence]:
        texts = sentence.halves()
        if not all(texts):
            return []
        first, second = (self.protector.as_it_is(text, _placeholders_of(line)) for text in texts)
        if sentence.upper:
            first, second = (_in_upper_case(half) for half in (first, second))
        return [replace(first, before=sentence.before), replace(second, after=sentence.after)]


def _in_upper_case(sentence: Sentence) -> Sentence:
    return replace(sentence, upper=True, spans=[span._replace(hidden=True) for span in sentence.spans])


def _placeholders_of(line: Line) -> Sequence[str]:
    return line.masked.stand_ins if line.masked else ()


def _overlap(span: Span, other: Span | TermPlace) -> bool:
    return span.start < other.stop and other.start < span.stop


def _set_off(output: str, masked: Masked) -> str:
    """Part each stand-in from a word that the model has run it into. A name may gain the s of a genitive."""
    for stand_in, original, (_, is_padded) in zip(masked.stand_ins, masked.originals, masked.padded, strict=True):
        before, found, after = output.partition(stand_in)
        if found and before[-1:].isalpha() and is_in_word(before[-1]) and f" {stand_in}" not in masked.text:
            before += "-" if f"-{stand_in}" in masked.text else " "  # After a space, `Masked.restore` does it.
        is_genitive = original[-1].isalpha() and original.istitle() and is_kept(original, original + after[:2])
        runs_on = is_in_word(after[:1]) or MARKER.match(after)
        if runs_on and not (is_genitive and after[0].islower()) and not after[0].isdecimal() and not is_padded:
            after = " " + after
        output = before + found + after
    return output
