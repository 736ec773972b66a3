"""Translation that keeps placeholders, follows a glossary, and gives way to a translation memory."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from seq2seq.data.corpus import Corpus, Skips
from seq2seq.data.editing.base import Key
from seq2seq.data.glossary import Glossary, appears
from seq2seq.data.placeholders import Masked, Placeholders, each_once, markers_of
from seq2seq.data.text import is_in_word, normalize
from seq2seq.errors import InputError
from seq2seq.inference.folder import Bundle
from seq2seq.inference.translator import Candidate, Piece, SearchOptions, Translation, Translator
from seq2seq.kernels import Workers
from seq2seq.search.beam import Hypothesis
from seq2seq.search.constraints import Constraints, Phrase, Tokens

UNKEPT = "stay untranslated, since their placeholders could not be kept"
TERM_MISSING = "lack a term of the glossary, which the model cannot write there"

_LEAST_BEAM = 10  # with constraints, which divide the beam among them
_SIGNS = "%{}<>$&"  # of which a stray one could be taken for a placeholder


@dataclass(frozen=True)
class Guidance:
    placeholders: Placeholders | None = None
    glossary: Glossary | None = None
    memory: Mapping[str, Sequence[str]] = field(default_factory=dict)  # all translations of each source, in order
    entries: Mapping[Key, str] = field(default_factory=dict)  # those of the memory's PO files, exactly as they stand


def read_glossary(corpus: Corpus, lowercase: bool) -> Glossary:
    return Glossary(_pairs(corpus, lowercase, "--glossary"))


def read_memory(corpus: Corpus) -> dict[str, list[str]]:
    memory: dict[str, list[str]] = {}
    for source, target in _pairs(corpus, False, "--memory"):
        memory.setdefault(source, []).append(target)
    return memory


def _pairs(corpus: Corpus, lowercase: bool, option: str) -> list[tuple[str, str]]:
    pairs = [(source, target) for source, target, _, _ in corpus.pairs(Skips(), lowercase) if source and target]
    if not pairs:
        raise InputError(f"{option} {corpus.name} holds no pair of a source and its translation.")
    return pairs


class GuidedTranslator(Translator):
    """With no guidance, it is a plain Translator."""

    def __init__(self, bundle: Bundle, workers: Workers, guidance: Guidance) -> None:
        super().__init__(bundle, workers)
        self.guidance, self._target = guidance, bundle.tokenizers.target
        self._holding = functools.cache(self._tokens_holding)

    def translate(self, lines: Sequence[str], options: SearchOptions) -> list[Translation]:
        if self.guidance == Guidance():
            return super().translate(lines, options)
        self._sources(lines)  # which refuses a line past the limit
        recalled = [self.recall(line) or self._copy(line) for line in lines]
        masks = [None if known else self._mask(line) for line, known in zip(lines, recalled, strict=True)]
        parts = self._cut(self._sources([masked.text if masked else "" for masked in masks]), options)
        found = self._guided_search(parts, [masks[part.line] for part in parts], options)
        hopeless = {part.line for part, hypotheses in zip(parts, found, strict=True) if not hypotheses}
        kept = [i for i, part in enumerate(parts) if part.line not in hopeless]
        drafts = self._gather(lines, [parts[i] for i in kept], [found[i] for i in kept], options)
        return [
            Translation(draft.source, [Candidate(known[0], 0.0)] * options.nbest, 1, False)
            if known
            else self._finish(draft, None if line in hopeless else masks[line])
            for line, (draft, known) in enumerate(zip(drafts, recalled, strict=True))
        ]

    def recall(self, source: str) -> list[str]:
        """What the memory has for it, but for translations with other placeholders."""
        placeholders, source = self.guidance.placeholders, normalize(source)
        known = self.guidance.memory.get(source, ())
        return [target for target in known if not placeholders or placeholders.agree(source, target)]

    def _copy(self, line: str) -> list[str]:
        """The line itself, if it has nothing to translate: no letter outside its placeholders."""
        masked = self._mask(line) if self.guidance.placeholders else None
        return (
            [masked.restore(normalize(masked.text)) or ""] if masked and not any(map(str.isalpha, masked.text)) else []
        )

    @functools.cached_property
    def _markers(self) -> list[str]:
        return markers_of(self._bundle.tokenizers.source, self._target)

    def _mask(self, line: str) -> Masked | None:
        placeholders = self.guidance.placeholders
        terms = " ".join(one for term in self._terms(self._bundle.text.as_source(line)) for one in term)
        return placeholders.mask(line, self._markers, terms) if placeholders else Masked(line, [], [], [])

    def _terms(self, source: str) -> list[tuple[str, ...]]:
        return self.guidance.glossary.required(source) if self.guidance.glossary else []

    def _guided_search(
        self, parts: Sequence[Piece], masks: Sequence[Masked | None], options: SearchOptions
    ) -> list[list[Hypothesis]]:
        """A free search, where that can do; then one with constraints, for what is still wanting."""
        needs = [
            _Needs(part.text, masked, self._terms(part.text))
            for part, masked in zip(parts, masks, strict=True)
            if masked
        ]
        found: list[list[Hypothesis]] = [[] for _ in parts]
        free = [i for i, need in enumerate(needs) if not need.stand_ins]
        for i, hypotheses in zip(free, self._search([parts[i] for i in free], options), strict=True):
            found[i] = hypotheses
        wanting = [
            i
            for i, need in enumerate(needs)
            if not found[i] or not all(self._suits(need, one) for one in found[i][: options.nbest])
        ]
        possible = {i: constraints for i in wanting if (constraints := self._constraints(needs[i]))}
        wide = replace(options, beam=max(options.beam, _LEAST_BEAM))
        for i, hypotheses in zip(
            possible, self._search([parts[i] for i in possible], wide, [*possible.values()]), strict=True
        ):
            whole = [one for one in hypotheses if self._suits(needs[i], one, terms=False)]
            found[i] = [one for one in whole if self._suits(needs[i], one)] or whole or found[i]
        return found

    def _suits(self, needs: "_Needs", hypothesis: Hypothesis, terms: bool = True) -> bool:
        text = normalize(self._target.decode(hypothesis.tokens))
        signs = _SIGNS if self.guidance.placeholders else ""
        return (
            each_once(needs.stand_ins, text)
            and all(text.count(sign) <= needs.allowed.count(sign) for sign in signs)
            and not (terms and not all(appears(translations, text) for translations in needs.terms))
        )

    def _constraints(self, needs: "_Needs") -> Constraints | None:
        """None if the model cannot write a stand-in. A term that it cannot write is left out."""
        phrases, last_ordered = [], None
        for place, stand_in in enumerate(needs.stand_ins):
            ordered = stand_in in needs.ordered
            spellings = self._spellings(stand_in, attached=True)
            phrases.append(
                Phrase(
                    spellings, stand_in.isdecimal() and self._target.type != "char", last_ordered if ordered else None
                )
            )
            last_ordered = place if ordered else last_ordered
        if not all(phrase.spellings for phrase in phrases):
            return None
        for translations in needs.terms:
            spellings = [one for text in translations for one in self._spellings(text, not is_in_word(text[0]))]
            phrases += [Phrase(spellings, all(is_in_word(text[-1]) for text in translations))] * bool(spellings)
        digits = list("0123456789") if any(map(str.isdecimal, needs.stand_ins)) else []
        stray = [sign for sign in (*_SIGNS, *digits) if sign not in needs.allowed] if self.guidance.placeholders else []
        return Constraints(phrases, [id for text in (*needs.stand_ins, *stray) for id in self._holding(text)])

    def _spellings(self, text: str, attached: bool) -> list[Tokens]:
        """As a word after a space; and if it may be `attached`, also straight after another token."""
        target = self._target
        alone, behind, lead = (tuple(ids[:-1]) for ids in target.encode([text, _LEAD + text, _LEAD]))
        spellings = [alone]
        if attached and target.type != "word" and behind[: len(lead)] == lead and (rest := behind[len(lead) :]):
            spellings = [rest] if alone[1:] == rest else [alone, rest]  # a lone space before it is the model's choice
        return [tokens for tokens in dict.fromkeys(spellings) if tokens and target.unknown not in tokens]

    def _tokens_holding(self, text: str) -> list[int]:
        return [id for id, surface in enumerate(self._surfaces) if text in surface]

    def _finish(self, draft: Translation, masked: Masked | None) -> Translation:
        placeholders, source = self.guidance.placeholders, draft.source
        restored = [(masked.restore(text), score) for text, score in draft.nbest] if masked else []
        nbest = [
            Candidate(text, score)
            for text, score in restored
            if text is not None and (not placeholders or placeholders.agree(source, text))
        ]
        if not masked or not nbest:
            return draft._replace(nbest=[Candidate(normalize(source), 0.0)] * len(draft.nbest), shortfall=UNKEPT)
        terms = self._terms(self._bundle.text.as_source(masked.text))
        lacking = not all(appears(translations, nbest[0].text) for translations in terms)
        nbest += nbest[-1:] * (len(draft.nbest) - len(nbest))
        return draft._replace(nbest=nbest, shortfall=TERM_MISSING if lacking else draft.shortfall)


class _Needs:
    """What the translation of one piece has to hold."""

    def __init__(self, text: str, masked: Masked, terms: list[tuple[str, ...]]) -> None:
        self.terms, self.ordered = terms, masked.ordered()
        self.allowed = text + "".join(one for term in terms for one in term)  # it may have the signs that this has
        self.stand_ins = [stand_in for stand_in in masked.stand_ins if stand_in in text]


_LEAD = "\uffff"  # a character that no tokenizer joins with its neighbours
