"""From a model's output for a protected sentence back to text: its spans, its terms and its case."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from seq2seq.text import casing
from seq2seq.text.names import is_kept
from seq2seq.text.normalization import is_in_word, normalize
from seq2seq.text.preprocessing import Sentence
from seq2seq.text.spans import Span
from seq2seq.text.special_tokens import MARKER, Tags
from seq2seq.text.stand_ins import Masked

if TYPE_CHECKING:
    from seq2seq.inference.terms import TermPlace


class ProtectedSentence(NamedTuple):
    """A piece's sentence, and how the piece's text was made of it."""

    sentence: Sentence
    tags: Tags
    terms: Sequence[TermPlace]  # the glossary's, unless the search's constraints see to those
    masked: Masked | None = None
    masked_terms: Sequence[tuple[int, TermPlace]] = ()  # each with the index of its stand-in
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

    def with_original(self, index: int, text: str) -> ProtectedSentence:
        """Return a copy that restores this text for one of its stand-ins."""
        assert self.masked
        originals = [*self.masked.originals[:index], text, *self.masked.originals[index + 1 :]]
        return self._replace(masked=self.masked._replace(originals=originals))

    def sentence_to_check(self) -> Sentence:
        """Return the sentence without the names and numbers that a term of the glossary translates."""
        if not self.terms:
            return self.sentence

        def outside_terms(found: Sequence[Span]) -> list[Span]:
            return [span for span in found if not any(overlap(span, term) for term in self.terms)]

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
        sentence, protected, output = self.sentence, self, normalize(output)
        if sentence.upper:
            output = casing.to_upper(output, self.language)
            as_they_are = [sentence.text[start:stop] for start, stop, _ in sentence.spans]
            for index, original in enumerate(self.masked.originals if self.masked else ()):
                if not any(span in original for span in as_they_are):
                    protected = protected.with_original(index, casing.to_upper(original, self.language))
        text = protected.restore(output)
        assert text is not None
        if self.masked_terms and sentence.text[0].isupper() and self._begins_with_term(output):
            text = text[0].upper() + text[1:]
        return sentence.before + text + sentence.after

    def _begins_with_term(self, output: str) -> bool:
        assert self.masked
        return any(output.startswith(self.masked.stand_ins[index]) for index, _ in self.masked_terms)


def overlap(span: Span, other: Span | TermPlace) -> bool:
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
