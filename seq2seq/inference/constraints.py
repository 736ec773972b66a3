"""The stage that makes a translation hold its stand-ins and its glossary terms, by a search with constraints.

This file turns text into phrases of tokens. search/constraints.py makes the beam search write them.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from seq2seq.caching import cached_property
from seq2seq.data.tokenizers.base import Tokenizer
from seq2seq.inference.decoding import BatchDecoder
from seq2seq.inference.lines import Line, Piece
from seq2seq.inference.options import DecodingOptions
from seq2seq.kernels import Array
from seq2seq.search.constraints import Constraints, Phrase, Tokens
from seq2seq.search.decoding import Hypothesis
from seq2seq.text.normalization import is_in_word, is_unspaced, normalize
from seq2seq.text.special_tokens import MARKER
from seq2seq.text.stand_ins import SIGNS

# The search divides its beam among the constraints, so it needs a wider one. The stand-ins of real text are few and
# short, and do with less. Their search also stops sooner, since few hypotheses of such a beam are free to end.
_MIN_BEAM, _MIN_BEAM_FOR_REAL_TEXT = 10, 3
_DIGITS = "0123456789"
_LEAD = "\uffff"  # No tokenizer joins this character with its neighbours.


class _Requirements:
    """What the translation of one piece must hold, and what it must not."""

    def __init__(self, line: Line, piece: Piece) -> None:
        self.piece = piece
        self.ordered = line.masked.ordered if line.masked else []  # the stand-ins that must keep their order
        # A stray sign could pass for a placeholder, so the output may have only those of the source and its terms.
        self._signs = SIGNS if line.scan else ""
        self._allowed = piece.text + "".join(text for term in piece.terms for text in term.translations)

    def keeps_placeholders(self, text: str) -> bool:
        """Tell whether the text has each stand-in once, and no stray sign."""
        if not self.piece.has_stand_ins(text):
            return False
        return all(text.count(sign) <= self._allowed.count(sign) for sign in self._signs)

    def are_met_by(self, text: str) -> bool:
        """Tell whether the text keeps the placeholders and has all the terms."""
        return self.keeps_placeholders(text) and all(term.is_used_in(text) for term in self.piece.terms)

    def reserved_texts(self) -> list[str]:
        """Return what the model may write only as a part of a required phrase."""
        digits = _DIGITS if any(map(str.isdecimal, self.piece.stand_ins)) else ""
        return [*self.piece.stand_ins, *(sign for sign in self._signs + digits if sign not in self._allowed)]


class ConstrainedDecoder:
    """Searches again, with constraints, for the pieces whose free translation will not do."""

    def __init__(self, decoder: BatchDecoder, target: Tokenizer) -> None:
        self._decoder, self._target = decoder, target
        self._holders: dict[str, list[int]] = {}

    def enforce(self, pieces: Sequence[tuple[Line, Piece]], options: DecodingOptions) -> None:
        """Replace the hypotheses of each piece that has none, or whose n best do not all meet its requirements."""
        unmet, constraints = [], []
        for needs in (_Requirements(line, piece) for line, piece in pieces):
            best = needs.piece.hypotheses[: options.nbest]
            if best and all(needs.are_met_by(self._text(hypothesis)) for hypothesis in best):
                continue
            if possible := self._constraints(needs):
                unmet.append(needs)
                constraints.append(possible)

        least, patience = _MIN_BEAM, None
        if not (options.placeholders or options.glossary):
            least, patience = _MIN_BEAM_FOR_REAL_TEXT, options.nbest
        wider = replace(options, beam=max(options.beam, least))
        again = [needs.piece for needs in unmet]
        # Markers alone need no table of the tokens' texts, which takes a while to make.
        has_words = any(one.has_whole_words for one in constraints)
        continues_word = self._continues_word if has_words else np.zeros(self._target.size, bool)
        found = self._decoder.search_with_constraints(again, constraints, continues_word, wider, patience)
        for needs, hypotheses in zip(unmet, found, strict=True):
            # A missing term only earns a warning, but an output with a missing placeholder is of no use.
            usable = [one for one in hypotheses if needs.keeps_placeholders(self._text(one))]
            complete = [one for one in usable if needs.are_met_by(self._text(one))]
            needs.piece.hypotheses = complete or usable or needs.piece.hypotheses

    @cached_property
    def _surfaces(self) -> list[str]:
        return _surfaces(self._target)

    @cached_property
    def _continues_word(self) -> Array:
        # U+FFFD is what a byte from the middle of a character decodes to.
        return np.array([is_in_word(text[:1]) or text[:1] == "\ufffd" for text in self._surfaces])

    def _text(self, hypothesis: Hypothesis) -> str:
        return normalize(self._target.decode(hypothesis.tokens))

    def _constraints(self, needs: _Requirements) -> Constraints | None:
        """Return None if the model cannot write a stand-in. A term that it cannot write is left out."""
        phrases = self._stand_in_phrases(needs)
        if not all(phrase.spellings for phrase in phrases):
            return None
        for term in needs.piece.terms:
            phrase = self._term_phrase(term.translations)
            if phrase.spellings:
                phrases.append(phrase)
        return Constraints(phrases, [id for text in needs.reserved_texts() for id in self._tokens_holding(text)])

    def _stand_in_phrases(self, needs: _Requirements) -> list[Phrase]:
        phrases, last_ordered = [], None
        for index, stand_in in enumerate(needs.piece.stand_ins):
            spellings = self._spellings(stand_in, may_attach=not self._stands_alone(stand_in, needs.piece))
            if spellings and stand_in.isdecimal():
                spellings += self._with_punctuation(stand_in, needs.piece.text)
            whole_word = stand_in.isdecimal() and not self._target.splits_into_characters
            if stand_in in needs.ordered:
                phrases.append(Phrase(spellings, whole_word, after=last_ordered))
                last_ordered = index
            else:
                phrases.append(Phrase(spellings, whole_word))
        return phrases

    def _with_punctuation(self, number: str, source: str) -> list[Tokens]:
        """Return the tokens that hold the number with the signs that the source has beside it, such as `9,` or `(9)`.

        A model that has such a token hardly writes the two apart, and would drop the sign.
        """
        texts = ((id, self._surfaces[id].strip()) for id in self._tokens_holding(number))
        signs = ((id, text.replace(number, "", 1)) for id, text in texts if text in source)
        return [(id,) for id, rest in signs if rest and not any(map(str.isalnum, rest))]

    def _stands_alone(self, stand_in: str, piece: Piece) -> bool:
        """Tell whether a protected span has to follow a space. The search would otherwise put it inside a word."""
        masked = piece.protected.masked if piece.protected else None
        if not (masked and stand_in in masked.stand_ins and piece.hypotheses) or self._target.splits_into_characters:
            return False
        return f" {stand_in}" in f" {masked.text}" and not any(map(is_unspaced, self._text(piece.hypotheses[0])))

    def _term_phrase(self, translations: Sequence[str]) -> Phrase:
        spellings = []
        for text in translations:
            spellings += self._spellings(text, may_attach=not is_in_word(text[0]))
        return Phrase(spellings, whole_word=all(is_in_word(text[-1]) for text in translations))

    def _spellings(self, text: str, may_attach: bool) -> list[Tokens]:
        """Return the tokens that spell the text after a space; with `may_attach`, also straight after another token."""
        target = self._target
        alone, with_lead, lead = (tuple(ids[:-1]) for ids in target.encode([text, _LEAD + text, _LEAD]))
        attached = with_lead[len(lead) :] if with_lead[: len(lead)] == lead else ()
        if not (may_attach and attached) or target.splits_into_words:
            spellings = [alone]
        elif alone[1:] == attached:  # The space is a token of its own, so the model may write it or not.
            spellings = [attached]
        else:
            spellings = [alone, attached]
        return [tokens for tokens in dict.fromkeys(spellings) if tokens and target.unknown not in tokens]

    def _tokens_holding(self, text: str) -> list[int]:
        if text not in self._holders:
            texts = self._target.tokens() if MARKER.fullmatch(text) else self._surfaces
            self._holders[text] = [id for id, one in enumerate(texts) if text in one]
        return self._holders[text]


def _surfaces(tokenizer: Tokenizer) -> list[str]:
    """Return the text of each token as it stands after another token, and so with the space that it begins with."""
    first = tokenizer.visible()[0]
    skipped = len(tokenizer.decode([first]))
    texts = [text[skipped:] for text in tokenizer.decode_all([[first, id] for id in range(tokenizer.size)])]
    texts[tokenizer.end] = ""  # An imported tokenizer spells it </s>, which would be banned for its signs.
    return texts
