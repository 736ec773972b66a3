"""Fit a model's confidence to its validation set, at the end of training."""

import random
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from sacrebleu.metrics.chrf import CHRF

from seq2seq.data.corpus import Pairs
from seq2seq.inference import confidence
from seq2seq.inference.lines import Line
from seq2seq.inference.options import DecodingOptions
from seq2seq.inference.translator import Translator
from seq2seq.kernels import Array
from seq2seq.storage.calibration import Calibration

_GOOD_CHRF = 50
_SCRAMBLED_EVERY = 3  # One pair in so many is used a second time, with unknown words in its source.
_PRIOR_SPREAD = (3.0, 1.5, 0.5, 0.5, 2.0, 2.0, 0.7)  # how far each weight is expected to lie from its default
_NEWTON_STEPS = 30


class Fit(NamedTuple):
    calibration: Calibration
    good_share: float  # of the outputs for the pairs as they are


def fit_confidence(translator: Translator, pairs: Mapping[str | None, Pairs], batch_tokens: int) -> Fit | None:
    """Translate each target language's pairs, and fit the chance of a good output. Return None if there is none.

    A validation set is like the corpus, and shows nothing of other text. So some sources are used again with words
    scrambled, from which the fit learns how much unknown words cost.
    """
    rng, is_word_list = random.Random(0), confidence.is_word_list(translator.loaded)
    is_good = str.__eq__ if is_word_list else _has_good_chrf
    lines, good, good_as_given = [], [], []
    for language, given in pairs.items():
        scrambled = [(_scrambled(source, rng), target) for source, target in given[::_SCRAMBLED_EVERY]]
        examples = [*given, *scrambled] if translator.loaded.lexicon else given
        new = [Line(source, number) for number, (source, _) in enumerate(examples, 1)]
        translator.for_language(language).run(new, DecodingOptions(beam=1, batch_tokens=batch_tokens))
        outcomes = [is_good(line.translation, target) for line, (_, target) in zip(new, examples, strict=True)]
        lines += new
        good += outcomes
        good_as_given += outcomes[: len(given)]
    searched = [index for index, line in enumerate(lines) if line.pieces]
    if not searched:
        return None
    features = confidence.features([lines[index] for index in searched])
    prior = np.array(confidence.default_calibration(translator.loaded))
    weights = _logistic_regression(features, np.array(good, float)[searched], prior)
    return Fit(Calibration(*weights.round(3).tolist()), float(np.mean(good_as_given)))


def _has_good_chrf(translation: str, reference: str) -> bool:
    return float(CHRF().sentence_score(translation, [reference]).score) >= _GOOD_CHRF


def _scrambled(source: str, rng: random.Random) -> str:
    """Shuffle the letters in some of the longer words, which makes them unknown."""
    share = rng.uniform(0.2, 0.9)
    words = source.split(" ")
    for index, word in enumerate(words):
        if len(word) > 3 and word.isalpha() and rng.random() < share:
            words[index] = word[0] + "".join(rng.sample(word[1:], len(word) - 1))
    return " ".join(words)


def _logistic_regression(features: Array, labels: Array, prior: Array) -> Array:
    """Return the likeliest weights under a normal prior, by Newton's method. The prior steadies a fit to few pairs."""
    precision = np.diag(np.array(_PRIOR_SPREAD) ** -2.0)
    weights = prior.copy()
    for _ in range(_NEWTON_STEPS):
        chances = (1 + np.tanh(features @ weights / 2)) / 2
        gradient = features.T @ (chances - labels) + precision @ (weights - prior)
        curvature = (features.T * (chances * (1 - chances))) @ features + precision
        step = np.linalg.solve(curvature, gradient)
        weights -= step / max(1.0, np.abs(features @ step).mean())  # A whole step overshoots from a poor start.
    return weights
