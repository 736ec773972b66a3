"""Translation that keeps placeholders, follows a glossary, and gives way to a translation memory."""

import functools
import logging
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from seq2seq.data.corpus import Corpus, Skips
from seq2seq.data.tokenizers.markers import markers_of
from seq2seq.documents.base import Key
from seq2seq.errors import InputError
from seq2seq.inference.glossary import Glossary, appears
from seq2seq.inference.translator import Candidate, Piece, SearchOptions, Translation, Translator
from seq2seq.kernels import Workers
from seq2seq.search.beam import Hypothesis
from seq2seq.search.constraints import Constraints, Phrase, Tokens
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.text.normalization import is_in_word, normalize
from seq2seq.text.placeholders import SIGNS, Masked, Placeholders, each_once
from seq2seq.text.special_tokens import MARKERS

log = logging.getLogger(__name__)

UNKEPT = "stay untranslated, since their placeholders could not be kept"
IN_PARTS = "were translated in parts between their placeholders, so check their word order"
TERM_MISSING = "lack a term of the glossary, which the model cannot write there"

_LEAST_BEAM = 10  # with constraints, which divide the beam among them
_WATCHED_LINES = 1000  # by which a glossary or a memory is judged to be read backwards
_NOT_TEXT = SIGNS + "".join(MARKERS)
# A phrase runs from a letter up to a sign or a marker, less the space before that.
_PHRASE = re.compile(rf"([^\W\d_](?:[^{_NOT_TEXT}]*[^\s{_NOT_TEXT}])?)")


@dataclass(frozen=True)
class Guidance:
    placeholders: Placeholders | None = None
    glossary: Glossary | None = None
    memory: Mapping[str, Sequence[str]] = field(default_factory=dict)  # all translations of each source, in order
    entries: Mapping[Key, str] = field(default_factory=dict)  # those of the memory's PO files, exactly as they stand
    layouts: Mapping[str, str] = field(default_factory=dict)  # the line breaks of translations in `memory`


def read_glossary(corpus: Corpus, lowercase: bool) -> Glossary:
    return Glossary(_pairs(corpus, lowercase, "--glossary"))


def read_memory(corpus: Corpus) -> dict[str, list[str]]:
    memory: dict[str, list[str]] = {}
    for source, target in _pairs(corpus, False, "--memory"):
        memory.setdefault(source, []).append(target)
    return memory


def read_layouts(corpus: Corpus) -> dict[str, str]:
    """Return each target that has line breaks, by its normalised text. A pipe cannot be read again for that."""
    if not all(path.is_file() for path in corpus.files):
        return {}
    return {normalize(target): target.replace("\r\n", "\n") for target in corpus.multiline_targets()}


def _pairs(corpus: Corpus, lowercase: bool, option: str) -> list[tuple[str, str]]:
    corpus.takes_first_columns = True  # since a third column of notes is usual here
    try:
        pairs = [(source, target) for source, target, _, _ in corpus.pairs(Skips(), lowercase) if source and target]
    except InputError as error:
        raise InputError(str(error).replace("--columns (data.columns)", f"{option}-columns")) from None
    if not pairs:
        raise InputError(f"{option} {corpus.name} holds no pair of a source and its translation.")
    return pairs


class GuidedTranslator(Translator):
    def __init__(self, loaded: LoadedModel, workers: Workers, guidance: Guidance) -> None:
        super().__init__(loaded, workers)
        self.guidance, self._target = guidance, loaded.tokenizers.target
        self._markers = markers_of(loaded.tokenizers.source, self._target)
        self._holding = functools.cache(self._tokens_holding)
        self._watched: list[str] = []
        self._rejected: dict[str, None] = {}  # the sources whose match in the memory has other placeholders

    def stream(self, windows: Iterable[Sequence[str]], options: SearchOptions) -> Iterator[list[Translation]]:
        yield from super().stream(windows, options)
        self.warn_of_unused_guidance()

    def translate(self, lines: Sequence[str], options: SearchOptions) -> list[Translation]:
        return self.translate_each(lines, [self.guidance.placeholders] * len(lines), options)

    def translate_each(
        self,
        lines: Sequence[str],
        protections: Sequence[Placeholders | None],
        options: SearchOptions,
        use_memory: bool = True,
    ) -> list[Translation]:
        """Translate lines of which each has its own kinds of placeholder, as the entries of a catalogue have."""
        self._check_lengths(lines)
        self._watched += lines[: _WATCHED_LINES - len(self._watched)]
        done: dict[int, Translation] = {}
        masks: dict[int, Masked] = {}
        for i, (line, placeholders) in enumerate(zip(lines, protections, strict=True)):
            if use_memory and (known := self.recall(line, placeholders)):
                done[i] = _as_given(line, known, options)
            elif (masked := self._mask(line, placeholders)) is None:
                done[i] = _as_given(line, normalize(line), options, UNKEPT)
            elif placeholders and not any(map(str.isalpha, masked.text)):  # there is nothing to translate
                done[i] = _as_given(line, masked.restore(normalize(masked.text)) or "", options)
            else:
                masks[i] = masked
        done |= self._translate_masked(lines, masks, protections, options)
        if not options.max_length:  # which the parts together could not keep to
            unkept = {i: one for i in masks if done[i].shortfall == UNKEPT and (one := protections[i])}
            done |= self._translate_in_parts(lines, unkept, options)
        return [done[i] for i in range(len(lines))]

    def recall(self, source: str, placeholders: Placeholders | None) -> str | None:
        """Return the memory's first translation that has the source's placeholders."""
        source = normalize(source)
        known = self.guidance.memory.get(source, ())
        match = next((target for target in known if not placeholders or placeholders.agree(source, target)), None)
        if known and match is None:
            self._rejected[source] = None
        return match

    def warn_of_unused_guidance(self) -> None:
        """Say if the glossary or the memory seems to be read backwards, or if matches were rejected."""
        glossary, memory = self.guidance.glossary, self.guidance.memory
        advice = "Swap its columns, or name the languages of its header with --source-lang and --target-lang."
        if glossary:
            backwards, sources = glossary.reversed(), [self._loaded.text.as_source(line) for line in self._watched]
            if _count(map(backwards.required, sources)) > 2 * _count(map(glossary.required, sources)):
                log.warning("The input has the glossary's translations rather than its terms. %s", advice)
        if memory:
            targets, sources = {one for many in memory.values() for one in many}, list(map(normalize, self._watched))
            if _count(source in targets for source in sources) > 2 * _count(source in memory for source in sources):
                log.warning("The input has the memory's translations rather than its sources. %s", advice)
        if self._rejected:
            log.warning(
                "%d matches in the memory were not used, since their placeholders differ. The first is for: %.100r",
                *(len(self._rejected), next(iter(self._rejected))),
            )

    def _mask(self, line: str, placeholders: Placeholders | None) -> Masked | None:
        if placeholders is None:
            return Masked(line, [], [], [], [])
        terms = self._terms(self._loaded.text.as_source(line)) if self.guidance.glossary else []
        return placeholders.mask(line, self._markers, " ".join(one for term in terms for one in term))

    def _terms(self, source: str) -> list[tuple[str, ...]]:
        return self.guidance.glossary.required(source) if self.guidance.glossary else []

    def _translate_masked(
        self,
        lines: Sequence[str],
        masks: Mapping[int, Masked],
        protections: Sequence[Placeholders | None],
        options: SearchOptions,
    ) -> dict[int, Translation]:
        """Translate the lines that have a mask, and return their translations by line."""
        texts = [self._loaded.text.as_source(masks[i].text) if i in masks else "" for i in range(len(lines))]
        parts = self._cut(texts, options)
        found = self._guided_search(parts, [masks[part.line] for part in parts], options)
        failed = {part.line for part, hypotheses in zip(parts, found, strict=True) if not hypotheses}
        kept = [i for i, part in enumerate(parts) if part.line not in failed]
        drafts = self._gather(lines, [parts[i] for i in kept], [found[i] for i in kept], options)
        return {i: self._finish(drafts[i], masked, protections[i], i in failed, options) for i, masked in masks.items()}

    def _translate_in_parts(
        self, lines: Sequence[str], protections: Mapping[int, Placeholders], options: SearchOptions
    ) -> dict[int, Translation]:
        """Translate the phrases between the placeholders, which then stay where the source has them.

        This needs nothing of the model, and so serves where the search found no output with every stand-in.
        """
        masks = {i: masked for i, one in protections.items() if (masked := one.mask(lines[i], MARKERS))}
        splits = {i: _PHRASE.split(masked.text) for i, masked in masks.items()}
        phrases = list(dict.fromkeys(phrase for parts in splits.values() for phrase in parts[1::2]))
        unmasked = {i: Masked(phrase, [], [], [], []) for i, phrase in enumerate(phrases)}
        found = self._translate_masked(phrases, unmasked, [None] * len(phrases), replace(options, nbest=1))
        translated = {phrases[i]: translation.text for i, translation in found.items()}
        results = {}
        for i, parts in splits.items():
            parts[1::2] = [translated[phrase] for phrase in parts[1::2]]
            text = masks[i].restore(normalize("".join(parts)))
            if text is not None and protections[i].agree(lines[i], text):
                results[i] = _as_given(lines[i], text, options, IN_PARTS)
        return results

    def _guided_search(
        self, parts: Sequence[Piece], masks: Sequence[Masked], options: SearchOptions
    ) -> list[list[Hypothesis]]:
        """A free search, where that can do; then one with constraints, for what is still wanting."""
        needs = [_Needs(part.text, masked, self._terms(part.text)) for part, masked in zip(parts, masks, strict=True)]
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
        signs = SIGNS if self.guidance.placeholders else ""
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
        stray = [sign for sign in (*SIGNS, *digits) if sign not in needs.allowed] if self.guidance.placeholders else []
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

    def _finish(
        self,
        draft: Translation,
        masked: Masked,
        placeholders: Placeholders | None,
        failed: bool,
        options: SearchOptions,
    ) -> Translation:
        restored = [] if failed else [(masked.restore(text), score) for text, score in draft.nbest]
        nbest = [
            Candidate(text, score)
            for text, score in restored
            if text is not None and (not placeholders or placeholders.agree(draft.source, text))
        ]
        if not nbest:
            return _as_given(draft.source, normalize(draft.source), options, UNKEPT)
        terms = self._terms(self._loaded.text.as_source(masked.text))
        lacking = not all(appears(translations, nbest[0].text) for translations in terms)
        nbest += nbest[-1:] * (len(draft.nbest) - len(nbest))
        return draft._replace(nbest=nbest, shortfall=TERM_MISSING if lacking else draft.shortfall)


def _as_given(source: str, text: str, options: SearchOptions, shortfall: str | None = None) -> Translation:
    """Return a translation that no search has scored."""
    return Translation(source, [Candidate(text, 0.0)] * options.nbest, 1, False, shortfall)


def _count(values: Iterable[object]) -> int:
    return sum(map(bool, values))


class _Needs:
    """What the translation of one piece has to hold."""

    def __init__(self, text: str, masked: Masked, terms: list[tuple[str, ...]]) -> None:
        self.terms, self.ordered = terms, masked.ordered
        self.allowed = text + "".join(one for term in terms for one in term)  # it may have the signs that this has
        self.stand_ins = [stand_in for stand_in in masked.stand_ins if stand_in in text]


_LEAD = "\uffff"  # a character that no tokenizer joins with its neighbours
