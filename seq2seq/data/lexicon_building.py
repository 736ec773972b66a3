"""Build the lexicon of a corpus's sources from a sample of its pairs."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from seq2seq.text.lexicon import Lexicon
from seq2seq.text.names import find_names, has_stem_of, is_kept
from seq2seq.text.shapes import words_in

_MAX_WORDS = 100_000
_MIN_VARIANT_SHARE = 0.03  # A second spelling is listed if it has this share of the word's uses, and at least two.
_MIN_ABBREVIATION_SHARE = 0.3  # A word is an abbreviation if this share of its uses inside a line have a full stop.
_RARE_NAME = 20  # A model does not learn to copy a name from fewer uses.
_MAX_JUDGED_LINES = 3000


class Names(NamedTuple):
    """How the corpus treats the names that it has just once, which is as near as it comes to unseen ones."""

    exact: int  # copied as they are
    copied: int  # with any ending
    total: int


def build_lexicon(sample: Sequence[tuple[str, str]]) -> tuple[Lexicon, Names]:
    """Return the lexicon of the sources. It leaves out the rare names that the targets copy.

    Such a name then counts as unseen, and so is protected.
    """
    sources = [source for source, _ in sample]
    counts, words = _count_words(sources)
    characters = dict(sorted(Counter(" ".join(sources)).items()))
    rare = {word for word in words if word[0].isupper() and counts[word] < _RARE_NAME}
    copied, translated = Counter[str](), Counter[str]()
    for source, target in sample:
        for word in rare.intersection(source.replace(",", " ").replace(".", " ").split()):
            (copied if word in target else translated)[word] += 1
    names = {word for word, count in copied.items() if count > 2 * translated[word]}
    without_singles = Lexicon([word for word in words if counts[word] > 1], characters)
    lexicon = Lexicon([word for word in words if word not in names], characters)
    return lexicon, _judge_names(sample, {word for word in rare if counts[word] == 1}, without_singles)


def _count_words(sources: Sequence[str]) -> tuple[Counter[str], list[str]]:
    """Return how often each spelling occurs, and the spellings to list, the commonest first.

    The first word of a sentence and the words of a heading have capitals whatever they are. So their spellings count
    only for a word that occurs nowhere else.
    """
    inner, outer, stops = Counter[str](), Counter[str](), Counter[str]()  # These count what stands between spaces.
    for source in sources:
        first, *rest = source.split() or [""]
        if source.isupper() or (len(rest) > 2 and source.istitle()):
            outer.update([first, *rest])
        else:
            outer[first] += 1
            inner.update(rest)
            if ". " in source:
                stops.update(token for token in (first, *rest)[:-1] if token.endswith("."))
    telling, others = _by_word(inner), _by_word(outer)
    counts = telling + others
    spellings = defaultdict(list)
    for word in sorted(counts, key=lambda word: (-telling[word], -others[word], word)):
        spellings[word.upper()].append(word)
    listed = []
    for usual, *variants in sorted(spellings.values(), key=lambda words: -sum(counts[word] for word in words)):
        enough = max(2, _MIN_VARIANT_SHARE * telling[usual])
        listed += [usual, *(word for word in variants if telling[word] >= enough)]
    abbreviations = [
        token
        for token, count in sorted(stops.items())
        if token[:-1].isalpha() and len(token) <= 8 and count >= max(2, _MIN_ABBREVIATION_SHARE * counts[token[:-1]])
    ]
    return counts, listed[:_MAX_WORDS] + abbreviations


def _by_word(tokens: Counter[str]) -> Counter[str]:
    words = Counter[str]()
    for token, count in tokens.items():
        for word in [token] if token.isascii() and token.isalpha() else words_in(token):
            words[word] += count
    return words


def _judge_names(sample: Sequence[tuple[str, str]], singles: set[str], without_singles: Lexicon) -> Names:
    """Find names as translation would if the words that occur once were unseen, and count how many are copied."""
    exact = copied = total = lines = 0
    for source, target in sample:
        if singles.isdisjoint(source.replace(",", " ").replace(".", " ").split()[1:]) or source.isupper():
            continue
        for start, stop, _ in find_names(source, without_singles.shape_of(source), without_singles):
            for name in singles.intersection(words_in(source[start:stop])) if start else ():
                exact += is_kept(name, target)
                copied += has_stem_of(name, target)
                total += 1
        if (lines := lines + 1) == _MAX_JUDGED_LINES:
            break
    return Names(exact, copied, total)
