"""Which changes of the search's options are tried, and which are kept."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from seq2seq.inference.tuning import Trial, tune_search
from seq2seq.storage.search_defaults import SearchDefaults

CHRF = np.random.default_rng(0).uniform(30, 70, 400)
NOISE = np.tile([-3, 3], 200)


def trial(bleu, ratio, chrf_gain=0.0, noise=NOISE, **options):
    return Trial(SearchDefaults(**options), CHRF + noise + chrf_gain, 50 + chrf_gain, bleu, 0.95, ratio)


@pytest.mark.parametrize(
    ("usual", "changed", "is_kept"),
    [
        ((40, 1.02), trial(40.4, 1.005, chrf_gain=-0.1, length_penalty=0.6), True),
        ((40, 0.98), trial(40.1, 0.998, length_penalty=1.4), True),
        ((40, 1.02), trial(39.9, 1.005, length_penalty=0.6), False),  # BLEU falls.
        ((40, 0.998), trial(40, 1.001, length_penalty=1.4), False),  # Next to nothing changes.
        ((40, 0.995), trial(40.1, 1.02, length_penalty=1.4), False),  # The length overshoots.
        ((40, 1.02), trial(40.1, 1.01, no_repeat_ngram=3), False),  # A ban has to prove its gain.
        ((40, 1.02), trial(40.1, 1.03, chrf_gain=1, no_repeat_ngram=3), True),
        ((40, 0.98), trial(39, 1.1, chrf_gain=1, length_penalty=2), False),
        ((1, 1.02), trial(1.2, 1.0, length_penalty=0.6), False),  # So low a BLEU says nothing.
        ((1, 0.8), trial(0.9, 1.0, chrf_gain=1, length_penalty=2), True),
    ],
)
def test_a_change_is_kept_for_a_clear_gain_or_for_the_right_length(usual, changed, is_kept):
    assert changed.beats(trial(*usual, noise=0)) == is_kept


def test_a_few_pairs_do_not_show_the_right_length():
    usual, shorter = trial(40, 1.05, noise=0), trial(41, 1.0, length_penalty=0.6)
    assert shorter.beats(usual)
    assert not shorter._replace(sentence_chrf=shorter.sentence_chrf[:50]).beats(usual._replace(sentence_chrf=CHRF[:50]))


class Reciter:
    """A translator whose outputs are the references, with as many words more or fewer as the length penalty says."""

    loaded = SimpleNamespace(text=SimpleNamespace(target_langs=()))

    def __init__(self, extra_words):
        self.extra_words, self.searches = extra_words, []

    def translate(self, sources, options):
        self.searches.append((options.length_penalty, options.no_repeat_ngram))
        length = 30 + self.extra_words[options.length_penalty]
        return [SimpleNamespace(text=words(source, length)) for source in sources]


def words(stem, count):
    return " ".join(f"{stem}x{place}" for place in range(count))


PAIRS = [(f"w{number}", words(f"w{number}", 30)) for number in range(20)]


@pytest.mark.parametrize(
    ("extra_words", "tried", "kept"),
    [
        ({1: 2, 0.6: 0}, [(1, 0), (0.6, 0), (0.6, 3)], 0.6),
        ({1: 0, 0.6: -1}, [(1, 0), (0.6, 0), (1, 3)], 1),
        ({1: -2, 1.4: -1, 2: 0}, [(1, 0), (1.4, 0), (2, 0), (2, 3)], 2),
        ({1: -2, 1.4: 0, 2: 3}, [(1, 0), (1.4, 0), (2, 0), (1.4, 3)], 1.4),
    ],
)
def test_penalties_are_tried_on_the_side_that_corrects_the_length(extra_words, tried, kept):
    translator = Reciter(extra_words)
    usual, best = tune_search(translator, PAIRS, "13a", batch_tokens=1000, seconds=math.inf)
    assert translator.searches == tried
    assert (usual.defaults, best.defaults) == (SearchDefaults(), SearchDefaults(length_penalty=kept))


def test_with_no_time_left_the_usual_search_is_the_only_one():
    translator = Reciter({1: 2, 0.6: 0})
    usual, best = tune_search(translator, PAIRS, "13a", batch_tokens=1000, seconds=0)
    assert translator.searches == [(1, 0)]
    assert best is usual
