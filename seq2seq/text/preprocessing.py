"""Real text as a model should see it: one sentence at a time, in its usual case, and with its protected spans known.

preprocessor = Preprocessor(lexicon, protections)
(sentence,) = preprocessor.sentences("A DOG HAS 30771 FLEAS. 🐕")
sentence.text, sentence.upper, sentence.after   # "A dog has 30771 fleas.", True, " 🐕"
sentence.keeps_numbers("Ein Hund hat 307 Flöhe.")   # False
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from seq2seq.caching import cached_property
from seq2seq.config.protections import Protection
from seq2seq.text import casing, numbers, spans
from seq2seq.text.boundaries import MAY_HAVE_BOUNDARY, split_sentences
from seq2seq.text.lexicon import Lexicon
from seq2seq.text.names import find_names, has_stem_of, is_kept
from seq2seq.text.sentences import place_to_cut
from seq2seq.text.shapes import WORD
from seq2seq.text.spans import Span
from seq2seq.text.typography import Typography

_NUMBER_KINDS = (Protection.NUMBERS, Protection.DIGITS, Protection.DATES)
# These patterns are over shapes. A bullet, the number of an item or an emoji at the edge of a sentence has no place in
# its grammar.
_LEADING = re.compile(r"(?:[Ee][Eej]*+ ?|(?:[-*>ps]|#++) (?=[^9])|\(?(?:99?|a)\) |\[9++\] )++")
_TRAILING = re.compile(rf"(?: ?[Ee][Eej]*+| {spans.EMOTICON})++$")
_MAX_TRAILING = 200  # characters
_ORDINARY_WORD = re.compile(r"^[^`{<]*?(?<![^ ])[Aa]++ ")
_LETTER = re.compile("[Aauf]")


@dataclass(frozen=True, slots=True)
class Sentence:
    """What the model is to translate at once, and what its translation has to keep."""

    text: str
    numbers: Sequence[Span] = ()
    spans: Sequence[Span] = ()
    names: Sequence[Span] = ()
    number_kinds: Collection[Protection] = ()  # the kinds of number that have to be kept
    names_inflect: bool = False  # whether a name may come out with another ending
    unknown_words: int = 0
    upper: bool = False  # whether its translation is to be put into upper case
    before: str = ""  # This and `after` stand around the translation as they are.
    after: str = ""

    def keeps_numbers(self, translation: str) -> bool:
        return not self.numbers or numbers.keeps_numbers(self.text, translation, self.number_kinds)

    def keeps_spans(self, translation: str) -> bool:
        """Tell whether the translation has every span and every name."""
        has_name = has_stem_of if self.names_inflect else is_kept
        names = (word for start, stop, _ in self.names for word in self.text[start:stop].split())
        in_spans = (self.text[start:stop] for start, stop, _ in self.spans)
        return all(one in translation for one in in_spans) and all(has_name(name, translation) for name in names)

    def all_spans(self) -> list[Span]:
        """Return the numbers, spans and names together, in order."""
        return spans.merged([*self.numbers, *self.spans, *self.names], self.text)

    def halves(self) -> tuple[str, str]:
        """Cut the text in two, near its middle and outside its spans. The second half is empty if that cannot be."""
        place = place_to_cut(self.text)
        for start, stop, _ in self.all_spans():
            if start < place < stop:
                place = start or stop
        return self.text[:place].strip(), self.text[place:].strip()


class Preprocessor:
    """Applies a set of protections to lines, by the lexicon of one model."""

    def __init__(self, lexicon: Lexicon, protections: Collection[Protection], language: str | None = None) -> None:
        self.lexicon, self._on, self._language = lexicon, protections, language
        self._number_kinds = frozenset(kind for kind in _NUMBER_KINDS if kind in protections)

    def sentences(self, line: str, split: bool = False, stand_ins: Collection[str] = ()) -> list[Sentence]:
        """Return the sentences of a line, or none if the whole line is to be copied.

        A sentence that has nothing to translate becomes a part of its neighbour's `before` or `after`. With `split`,
        the line is split even if that protection is off. The line may have `stand_ins` for its placeholders.
        """
        if self._is_copied(line):
            return []
        if Protection.TYPOGRAPHY in self._on and not (line.isascii() and self._typography.keeps_ascii):
            line = self._typography.apply(line)
        texts = [line]
        if (split or Protection.SENTENCES in self._on) and MAY_HAVE_BOUNDARY.search(line):
            shape = self.lexicon.shape_of(line)
            texts = split_sentences(line, shape, self._spans(line, shape), self.lexicon, self._language)
        sentences: list[Sentence] = []
        copied: list[str] = []  # the texts since the last sentence to translate
        for text in texts:
            if len(texts) > 1 and self._is_copied(text.strip()):
                copied.append(text)
            elif text.strip():
                sentence = self.sentence(text.strip(), stand_ins)
                sentences.append(replace(sentence, before="".join(copied) + sentence.before) if copied else sentence)
                copied = []
        if sentences and copied:
            sentences[-1] = replace(sentences[-1], after=f"{sentences[-1].after} {''.join(copied)}")
        return sentences

    def sentence(self, text: str, stand_ins: Collection[str] = ()) -> Sentence:
        """Take the emoji off the ends of one sentence, give it its usual case, and find its spans."""
        shape = self.lexicon.shape_of(text)
        start, stop = self._core(shape)
        before, text, after, shape = text[:start], text[start:stop], text[stop:], shape[start:stop]
        found = self._spans(text, shape)
        recased, upper = text, False
        if Protection.CASE in self._on:
            recased, upper = casing.truecase(text, spans.blanked(shape, found), self.lexicon)
        if recased != text:
            shape = self.lexicon.shape_of(recased)
            found = self._spans(recased, shape)
        if upper:  # Upper case would spoil an identifier, so the model is not to write one.
            found = [span._replace(always_masked=True) for span in found]
        sentence = self._with_spans(recased, shape, found, stand_ins, capitals_are_ours=recased != text)
        return replace(sentence, upper=upper, before=before, after=after) if upper or before or after else sentence

    def as_it_is(self, text: str, stand_ins: Collection[str] = ()) -> Sentence:
        """Find the spans of a text, and change nothing. This serves the checks when no protection is applied."""
        shape = self.lexicon.shape_of(text)
        return self._with_spans(text, shape, self._spans(text, shape), stand_ins, capitals_are_ours=False)

    def _with_spans(
        self, text: str, shape: str, found: list[Span], stand_ins: Collection[str], capitals_are_ours: bool
    ) -> Sentence:
        rest = spans.blanked(shape, found)
        in_text = numbers.find_numbers(text) if self._number_kinds and "9" in rest else []
        kept = [one for one in in_text if one.kind in self._number_kinds and one.text not in stand_ins]
        number_spans = [spans.with_affixes(number, rest) for number in kept if "9" in rest[number.start : number.stop]]
        rest = spans.blanked(rest, spans.merged(number_spans, text))
        names = find_names(text, rest, self.lexicon) if Protection.NAMES in self._on else []
        names_inflect = Protection.NAME_ENDINGS not in self._on
        if names_inflect and names and names[0].start == 0 and " " not in text[: names[0].stop]:
            del names[0]  # Such a language has so many forms that an unknown first word is seldom a name.
        unknown_words = 0
        if self.lexicon.complete:
            # A word whose capital proves nothing is copied like a name, but a reader has to check that it is one.
            certain = [] if capitals_are_ours or self.lexicon.capitalises_nouns else [one for one in names if one.start]
            words = (text[word.start() : word.end()] for word in WORD.finditer(spans.blanked(rest, certain)))
            unknown_words = sum(not self.lexicon.knows(word) for word in words)
        return Sentence(text, number_spans, found, names, self._number_kinds, names_inflect, unknown_words)

    def _spans(self, text: str, shape: str) -> list[Span]:
        if Protection.SPANS not in self._on:
            return []
        found = spans.find_spans(text, shape, self.lexicon)
        if Protection.NUMBERS not in self._on:  # A model that spells numbers out may do so in "A4" too.
            return [span for span in found if span.always_masked or "9" not in shape[span.start : span.stop]]
        return found

    def _is_copied(self, text: str) -> bool:
        """Tell whether the text has no letter outside its protected spans, and no number that is to be rewritten."""
        shape = self.lexicon.shape_of(text)
        if _ORDINARY_WORD.search(shape):  # This is nearly every text, and is quicker to find than the spans.
            return False
        if _LETTER.search(shape):
            shape = spans.blanked(shape, [span for span in self._spans(text, shape) if span.always_masked])
            if _LETTER.search(shape):
                return False
        elif Protection.NO_LETTERS not in self._on:
            return False
        return all(one.kind in self._number_kinds or shape[one.start] == "m" for one in numbers.find_numbers(text))

    def _core(self, shape: str) -> tuple[int, int]:
        """Return where the sentence begins and ends, without the bullets and emoji around it."""
        if Protection.SPANS not in self._on:
            return 0, len(shape)
        leading, trailing = _LEADING.match(shape), None
        if shape[-1] in "Eej()":
            trailing = _TRAILING.search(shape, max(len(shape) - _MAX_TRAILING, 0))
        start, stop = leading.end() if leading else 0, trailing.start() if trailing else len(shape)
        return (start, stop) if start < stop else (0, len(shape))

    @cached_property
    def _typography(self) -> Typography:
        return Typography(self.lexicon)
