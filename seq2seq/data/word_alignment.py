"""IBM model 1 (Brown et al., 1993): sure phrase pairs for augmentation, and the likely translations of each token."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from seq2seq.data.batch import Batch
from seq2seq.text.shapes import shape_of

_WORD = re.compile(r"[Aa9][Aaj9]*+(?:(?:['-]|(?<=9)[.,:](?=9))[Aa9][Aaj9]*+)*+|u")  # "T-shirt" and "1,400" are whole
_MAX_LINKS = 1_500_000  # pairs of a source word and a target word that the model is trained on
_MAX_WORDS = 60  # on each side of a pair
_ITERATIONS = 4
_MIN_COUNT = 2  # A word that was seen once goes equally well with every rare word of its pair.
_LIKELY, _SURE = 0.05, 0.25  # of the geometric mean of p(source word | target word) and its reverse
# Function words, such as "the" and "of", may join a phrase but are not its heart. They are the words with more than
# the first share of the text, and those with more than the second that have no translation of the third's score.
_VERY_COMMON, _COMMON, _STEADY = 0.012, 0.002, 0.6
_OFTEN_FIRST = 0.05  # as a share of a word's uses
_NEIGHBOURS = 5  # A target token may come from so many source tokens to either side of its own place in the sentence.
_LEAST_TOKEN_SCORE = 0.03


class Word(NamedTuple):
    start: int
    stop: int
    text: str  # in lower case


class PhrasePair(NamedTuple):
    """The offsets of a phrase in the source, and of its translation in the target."""

    source: tuple[int, int]
    target: tuple[int, int]


class Link(NamedTuple):
    """A content word with its translation."""

    phrases: list[PhrasePair]  # the word alone, and then with one more word before it each time: "dog", "a dog"
    is_copy: bool  # whether both sides spell it alike, as they do a name or a number


class Aligner:
    """The model is trained on words, in both directions, on a sample of the corpus."""

    def __init__(self, sample: Sequence[tuple[str, str]]) -> None:
        self._scores: dict[tuple[str, str], float] = {}
        self._function_words: set[str] = set()
        self._articles: set[str] = set()  # the function words that often begin a sentence
        pairs, links = [], 0
        for index in np.random.default_rng(0).permutation(len(sample)).tolist():
            source, target = ([word.text for word in _words(text)] for text in sample[index])
            if 0 < len(source) <= _MAX_WORDS and 0 < len(target) <= _MAX_WORDS:
                pairs.append((source, target))
                if (links := links + len(source) * len(target)) > _MAX_LINKS:
                    break
        if pairs:
            self._train(*zip(*pairs, strict=True))

    def links(self, source: str, target: str) -> list[Link]:
        """Return the links that leave no doubt, in the order of the source."""
        source_words, target_words = _words(source), _words(target)
        if not (0 < len(source_words) <= _MAX_WORDS and 0 < len(target_words) <= _MAX_WORDS):
            return []
        scores = np.array([[self._score(one.text, other.text) for other in target_words] for one in source_words])
        # Each word is aligned to its best partner. A phrase pair holds all words that are aligned to any of its own.
        aligned = (scores >= _LIKELY) & ((scores == scores.max(0)) | (scores == scores.max(1, keepdims=True)))
        links = []
        for row, word in enumerate(source_words):
            column = int(scores[row].argmax())
            if scores[row, column] < _SURE or word.text in self._function_words:
                continue
            rows, columns = np.flatnonzero(aligned[:, column]).tolist(), np.flatnonzero(aligned[row]).tolist()
            if not (_is_run(rows) and _is_run(columns)):
                continue
            phrases, first_row, first_column = [], rows[0], columns[0]
            while True:
                in_source = source_words[first_row].start, source_words[rows[-1]].stop
                in_target = target_words[first_column].start, target_words[columns[-1]].stop
                phrases.append(PhrasePair(in_source, in_target))
                first_row, first_column = first_row - 1, first_column - 1
                if len(phrases) == 3 or min(first_row, first_column) < 0 or scores[first_row, first_column] < _LIKELY:
                    break
                # A phrase may take in "the", but not "in"; and not the "im" that stands for both.
                added = source_words[first_row].text
                is_preposition = added in self._function_words and added not in self._articles
                if is_preposition or (first_row and scores[first_row - 1].argmax() == first_column):
                    break
            links.append(Link(phrases, word.text == target_words[column].text))
        return links

    def _score(self, source: str, target: str) -> float:
        score = self._scores.get((source, target), 0.0)
        return score or float(source == target and (len(source) > 3 or not source.isalpha()))

    def _train(self, sources: Sequence[list[str]], targets: Sequence[list[str]]) -> None:
        source_words, source_ids = _numbered(sources)
        target_words, target_ids = _numbered(targets)
        source_at, target_at = _all_links([*map(len, sources)], [*map(len, targets)])  # the tokens of each link
        keys, entry = np.unique(source_ids[source_at] * len(target_words) + target_ids[target_at], return_inverse=True)
        source_of, target_of = np.divmod(keys, len(target_words))  # the words of each entry of the table
        scores = np.sqrt(_model_1(entry, target_at, source_of) * _model_1(entry, source_at, target_of))
        source_counts, target_counts = np.bincount(source_ids), np.bincount(target_ids)
        kept = (scores >= _LIKELY) & (np.minimum(source_counts[source_of], target_counts[target_of]) >= _MIN_COUNT)
        rows = zip(source_of[kept].tolist(), target_of[kept].tolist(), scores[kept].tolist(), strict=True)
        self._scores = {(source_words[source], target_words[target]): score for source, target, score in rows}
        # In a small vocabulary every word is common, so the limit is never below that of the tenth commonest word.
        is_very_common = source_counts > max(_VERY_COMMON * len(source_ids), np.sort(source_counts)[-10:][0])
        best_scores = np.maximum.reduceat(scores, np.searchsorted(source_of, np.arange(len(source_words))))
        is_vague = (source_counts > _COMMON * len(source_ids)) & (best_scores < _STEADY)
        self._function_words = {source_words[id] for id in np.flatnonzero(is_very_common | is_vague)}
        first_counts = np.bincount(source_ids[np.cumsum([0, *map(len, sources[:-1])])], minlength=len(source_words))
        self._articles = {source_words[id] for id in np.flatnonzero(first_counts > _OFTEN_FIRST * source_counts)}


class TokenTranslations(NamedTuple):
    """A table of likely translations. Each field has an element for each entry."""

    sources: NDArray[np.intp]
    targets: NDArray[np.intp]
    scores: NDArray[np.float32]


def token_translations(pairs: Batch, vocab_size: int) -> TokenTranslations:
    """Learn which tokens translate which. `vocab_size` is the target's.

    Only tokens near the diagonal are linked, which keeps the time linear. Where the word order differs much, the table
    has fewer entries.
    """
    source, target = pairs.source, pairs.target
    sentence = np.repeat(np.arange(len(target)), np.diff(target.offsets))
    lengths, starts = np.diff(source.offsets)[sentence], source.offsets[sentence]  # [target tokens]
    share = (np.arange(len(sentence)) - target.offsets[sentence] + 0.5) / np.diff(target.offsets)[sentence]
    places = (share * lengths).astype(np.int32)[:, None] + np.arange(-_NEIGHBOURS, _NEIGHBOURS + 1, dtype=np.int32)
    target_at, neighbour = np.nonzero((places >= 0) & (places < lengths[:, None]))
    source_at = np.add(starts[target_at], places[target_at, neighbour], dtype=np.intp)
    del places, neighbour
    links = source.ids[source_at].astype(np.int64) * vocab_size + target.ids[target_at]
    keys, entry = np.unique(links, return_inverse=True)
    source_of, target_of = np.divmod(keys, vocab_size)
    scores = np.sqrt(_model_1(entry, target_at, source_of) * _model_1(entry, source_at, target_of))
    kept = scores > _LEAST_TOKEN_SCORE
    return TokenTranslations(source_of[kept], target_of[kept], scores[kept].astype(np.float32))


def _model_1(entry: NDArray[np.intp], token: NDArray[np.intp], given: NDArray[np.intp]) -> NDArray[np.float64]:
    """Return p(one word | the other) for each entry of the table, by expectation-maximisation.

    `entry` and `token` have, for each link, its entry and the token that it may explain. `given` has the other word of
    each entry.
    """
    probabilities = np.ones(len(given))
    for _ in range(_ITERATIONS):
        weights = probabilities[entry]
        counts = np.bincount(entry, weights / np.bincount(token, weights)[token])
        probabilities = counts / np.bincount(given, counts)[given]
    return probabilities


def _all_links(source_lengths: list[int], target_lengths: list[int]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Pair each source token with each target token of its pair. Tokens are counted through the whole corpus."""
    partners = np.repeat(target_lengths, source_lengths)  # [source tokens]
    first_partner = np.repeat(np.cumsum(target_lengths) - target_lengths, source_lengths)
    source_at = np.repeat(np.arange(len(partners)), partners)
    return source_at, np.arange(len(source_at)) + (first_partner - (np.cumsum(partners) - partners))[source_at]


def _numbered(sentences: Sequence[list[str]]) -> tuple[list[str], NDArray[np.intp]]:
    """Return the distinct words, and the index among them of each token."""
    ids: dict[str, int] = {}
    tokens = np.array([ids.setdefault(word, len(ids)) for sentence in sentences for word in sentence])
    return list(ids), tokens


def _words(text: str) -> list[Word]:
    return [Word(*word.span(), text[word.start() : word.end()].lower()) for word in _WORD.finditer(shape_of(text))]


def _is_run(places: list[int]) -> bool:
    return 0 < len(places) <= 3 and places[-1] - places[0] == len(places) - 1
