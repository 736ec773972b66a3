"""The corpus decides: count how often its pairs keep to each protection for real text, and choose those that hold."""

import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pydantic import BaseModel

from seq2seq.config.protections import Protection, ProtectionsSetting
from seq2seq.data.lexicon_building import build_lexicon
from seq2seq.data.tokenizers.choosing import are_sentences
from seq2seq.text import casing, numbers, spans
from seq2seq.text.accelerators import take_accelerator
from seq2seq.text.boundaries import MAY_HAVE_BOUNDARY, split_sentences
from seq2seq.text.lexicon import Lexicon
from seq2seq.text.shapes import shape_of
from seq2seq.text.typography import ODD_CHARACTERS

_MIN_CASES = 5  # Fewer show nothing.
_MAX_CASES = 500  # More tell no more, and take time.
_MAX_CHARACTERS = 3000  # A longer text is cut. Training would most likely skip it.
_MAX_LINES = 10_000
_MIN_LENGTH_RATIO = 0.4  # Targets that are shorter than this share of their sources are summaries or labels.

# A protection holds if the targets keep to it in this share of the cases. Translators spell out some digits, join some
# sentences and translate some rare words with a capital, but it does no harm to keep those if they often stay.
_ENOUGH = dict.fromkeys(Protection, 0.5) | {
    Protection.DIGITS: 0.25,
    Protection.SENTENCES: 0.25,
    Protection.NAMES: 0.3,
    Protection.NAME_ENDINGS: 0.75,
}
_ENOUGH_AMONG_NOUNS = 0.12  # for names, in a language where most of the rare words with a capital are nouns
# With no cases of its own, a protection goes by these others.
_RELATIVES = {
    Protection.NUMBERS: (Protection.DIGITS, Protection.DATES),
    Protection.DIGITS: (Protection.NUMBERS, Protection.DATES),
    Protection.DATES: (Protection.NUMBERS, Protection.DIGITS),
}
_COMMON = 0.02  # A model learns for itself what this share of its sources show.


class Tally(NamedTuple):
    kept: int
    cases: int


class Evidence(BaseModel):
    """What a corpus shows. A run's data folder keeps it, since the corpus is read only once."""

    are_sentences: bool
    are_translations: bool  # whether they are sentences, and the targets are not much shorter than their sources
    capitalises_nouns: bool = False
    character_ratio: float  # the median length of a target over that of its source
    tallies: dict[Protection, Tally]
    by_language: dict[str, "Evidence"] = {}  # what the pairs of each target language show, if there are several


class Choice(NamedTuple):
    on: tuple[Protection, ...]
    account: str  # for the log


def examine(sample: Sequence[tuple[str, str]]) -> tuple[Evidence, Lexicon | None]:
    """Return what a sample of the pairs shows, and the lexicon of its sources unless it is a word list."""
    sample = [(source[:_MAX_CHARACTERS], target[:_MAX_CHARACTERS]) for source, target in sample]
    lines = sample[:: len(sample) // _MAX_LINES + 1]
    ratio = min(10_000, round(statistics.median(len(target) / len(source) for source, target in lines), 3) or 0.001)
    if not are_sentences(lines):
        return Evidence(are_sentences=False, are_translations=False, character_ratio=ratio, tallies={}), None
    lexicon, names = build_lexicon(sample)
    tallies = _tallies(sample, lines, lexicon)
    tallies[Protection.NAMES] = Tally(names.copied, names.total)
    tallies[Protection.NAME_ENDINGS] = Tally(names.exact, names.copied)
    evidence = Evidence(
        are_sentences=True,
        are_translations=_keeps_length(lines),
        capitalises_nouns=lexicon.capitalises_nouns,
        character_ratio=ratio,
        tallies=tallies,
    )
    return evidence, lexicon


def choose_protections(
    evidence: Evidence, setting: ProtectionsSetting, inherited: Sequence[Protection] | None, has_lexicon: bool
) -> Choice:
    """Choose the protections that the setting turns on, and of those that it leaves open, the ones that hold.

    What the corpus does not show is as in `inherited`, a parent model's choice. With no parent it is on if the pairs
    are translations, except for names, since many corpora transliterate them.
    """
    given = setting if isinstance(setting, dict) else {}
    shown = {name: tally for name, tally in evidence.tallies.items() if tally.cases >= _MIN_CASES}
    enough = _ENOUGH | {Protection.NAMES: _ENOUGH_AMONG_NOUNS} if evidence.capitalises_nouns else _ENOUGH
    holds = {name: tally.kept >= enough[name] * tally.cases for name, tally in shown.items()}

    def decide(name: Protection) -> tuple[bool, str]:
        if name is Protection.NAMES and not has_lexicon:
            return False, " (the model has no lexicon)"
        if name is Protection.NAME_ENDINGS and not decide(Protection.NAMES)[0]:
            return False, ""
        if name in given:
            return given[name], " (as set)"
        if name in holds:
            return holds[name], f" (kept in {shown[name].kept:,} of {shown[name].cases:,})"
        if relative := next((other for other in _RELATIVES.get(name, ()) if other in holds), None):
            return holds[relative], f" (as {relative})"
        if inherited is not None:
            return name in inherited, ""
        return evidence.are_translations and name is not Protection.NAMES, ""

    decisions = {name: decide(name) for name in Protection}
    on = tuple(name for name, (is_on, _) in decisions.items() if is_on)
    if not (on or evidence.are_sentences):
        return Choice(on, "The pairs are not sentences, so the protections for real text are off.")
    with_reasons = {name: name + reason for name, (_, reason) in decisions.items()}
    listed_on = ", ".join(with_reasons[name] for name in on) or "none"
    listed_off = ", ".join(with_reasons[name] for name in Protection if name not in on) or "none"
    return Choice(on, f"Protections for real text: {listed_on}. Off: {listed_off}. data.protections sets them.")


def _keeps_length(pairs: Sequence[tuple[str, str]]) -> bool:
    """Scripts differ in how many characters and bytes they need, so the larger of the two ratios counts."""
    ratios = (max(len(b) / len(a), len(b.encode()) / len(a.encode())) for a, b in pairs)
    return statistics.median(ratios) >= _MIN_LENGTH_RATIO


def _tallies(
    sample: Sequence[tuple[str, str]], lines: Sequence[tuple[str, str]], lexicon: Lexicon
) -> dict[Protection, Tally]:
    """Count the cases of each protection. Those that are quick to find are looked for in the whole sample."""
    outcomes: dict[Protection, list[bool]] = {name: [] for name in Protection}
    with_digits = [pair for pair in sample if numbers.HAS_DIGIT.search(pair[0])]
    for source, target in with_digits[:: len(with_digits) // (4 * _MAX_CASES) + 1]:
        lost = set(numbers.lost_numbers(source, target))
        for number in numbers.find_numbers(source):
            outcomes[number.kind].append(number not in lost)
    unusual = [pair for pair in lines if lexicon.unknown_share(pair[0]) is None]
    for source, target in unusual[:: len(unusual) // (4 * _MAX_CASES) + 1]:
        for name, is_kept in _cases(source, target, lexicon):
            outcomes[name].append(is_kept)
    outcomes[Protection.CASE] = _case_outcomes(lines)
    outcomes[Protection.SENTENCES] = _sentence_outcomes(lines, lexicon)
    outcomes[Protection.TYPOGRAPHY] = _typography_outcomes(lines)
    return {name: Tally(sum(found), len(found)) for name, found in outcomes.items()}


def _cases(source: str, target: str, lexicon: Lexicon) -> Iterator[tuple[Protection, bool]]:
    shape = lexicon.shape_of(source)
    if not any(map(str.isalpha, source)) and not numbers.HAS_DIGIT.search(source):
        yield Protection.NO_LETTERS, source == target
    elif label := take_accelerator(source):
        yield Protection.ACCELERATORS, label[1].sign in target
    else:
        for start, stop, is_masked in spans.find_spans(source, shape, lexicon):
            # A lone rare sign says nothing about URLs, and nor does a word like "MP3-Player".
            if (is_masked and stop - start > 2) or any(kind in shape[start:stop] for kind in "eE_"):
                yield Protection.SPANS, source[start:stop].lower() in target.lower()


def _case_outcomes(lines: Sequence[tuple[str, str]]) -> list[bool]:
    """A target keeps the case if it is in capitals where its source is, and begins with one where its source does.

    If most sources are in capitals, that is their usual case, and there is nothing to change.
    """
    shapes = [(shape_of(source), shape_of(target)) for source, target in lines[:: len(lines) // _MAX_CASES + 1]]
    cased = [(source, target) for source, target in shapes if target[0] in "Aa" and source[0] in "Aa"]
    if not any("A" in source for source, _ in cased) and not any("A" in target for _, target in cased):
        return []
    has_case = any(text.lower() != text.upper() for text in (target[:1] for _, target in lines[:_MAX_CASES]))
    upper = [(source, target) for source, target in lines if source.isupper() and " " in source]
    if len(upper) > len(lines) / 2:
        return [False] * len(upper)
    in_upper = [not any(map(str.islower, target)) for _, target in upper]
    if len(upper) >= max(_MIN_CASES, _COMMON * len(lines)):
        return in_upper
    if not has_case:
        return []
    return [source[0] == target[0] and casing.is_upper(source) >= casing.is_upper(target) for source, target in cased]


def _sentence_outcomes(lines: Sequence[tuple[str, str]], lexicon: Lexicon) -> list[bool]:
    """A target keeps its source's sentences if it has as many. If few sources have several, they show nothing."""

    def count(text: str) -> int:
        return len(split_sentences(text, shape_of(text), (), lexicon, None)) if MAY_HAVE_BOUNDARY.search(text) else 1

    lines = lines[:: len(lines) // (4 * _MAX_CASES) + 1]
    outcomes = [count(target) >= in_source for source, target in lines if (in_source := count(source)) > 1]
    return outcomes if len(outcomes) >= _COMMON * len(lines) else []


def _typography_outcomes(lines: Sequence[tuple[str, str]]) -> list[bool]:
    """Only the marks that the sources seldom have are replaced, which is harmless unless the task is about them.

    It is so if pairs differ in nothing else. A pair counts against the protection then.
    """
    plain = str.maketrans(dict.fromkeys([*ODD_CHARACTERS, *"'\" -"]))
    odd = [pair for pair in lines if not pair[0].isascii() and not ODD_CHARACTERS.isdisjoint(pair[0])]
    outcomes = [source.translate(plain) != target.translate(plain) for source, target in odd[:_MAX_CASES]]
    return [] if all(outcomes) else outcomes
