"""Tune a model's beam search on its validation set, at the end of training.

A model that has seen little text ends its outputs too soon, and repeats itself. The options are tried one after
another, and one is kept only if its gain is too large to be chance.
"""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sacrebleu.metrics.chrf import CHRF

from seq2seq.evaluation.metrics import MIN_TELLING_BLEU, References
from seq2seq.inference import scoring
from seq2seq.inference.options import TUNED, UNCOUNTED_TOKENS, DecodingOptions
from seq2seq.inference.translator import Translator
from seq2seq.kernels import Array
from seq2seq.storage.search_defaults import SearchDefaults

MAX_SEARCHES = 6
_MIN_Z_SCORE = 2  # of the sentences' mean gain in chrF
_TOO_SHORT = 0.92  # the outputs' length over the references', in characters
_LENGTH_SHARES = (0.7, 0.9)  # A minimum length is tried at these shares of the references' usual length.


class Trial(NamedTuple):
    defaults: SearchDefaults
    sentence_chrf: Array
    chrf: float
    bleu: float
    length_ratio: float

    def beats(self, other: "Trial") -> bool:
        """A longer output alone can raise chrF, so where BLEU tells outputs apart, it must not fall."""
        gains = self.sentence_chrf - other.sentence_chrf
        is_significant = gains.mean() * np.sqrt(len(gains)) > _MIN_Z_SCORE * gains.std()
        return bool(is_significant) and (other.bleu < MIN_TELLING_BLEU or self.bleu >= other.bleu)


def tune_search(
    translator: Translator, pairs: Sequence[tuple[str, str]], bleu_tokenizer: str, batch_tokens: int, seconds: float
) -> tuple[Trial, Trial]:
    """Return the trial of the usual defaults, and the best one. No search begins that would end after `seconds`."""
    sources, targets = zip(*pairs, strict=True)
    profile, metrics, chrf = translator.loaded.text, References([targets], bleu_tokenizer, warn=False), CHRF()

    def attempt(defaults: SearchDefaults) -> Trial:
        options = DecodingOptions(batch_tokens=batch_tokens, **defaults.model_dump(include=set(TUNED)))
        outputs = [result.text for result in translator.translate(sources, options)]
        by_sentence = [chrf.sentence_score(one, [target]).score for one, target in zip(outputs, targets, strict=True)]
        total_chrf, bleu = (metric.corpus_score(outputs, None).score for metric in (metrics.chrf, metrics.bleu))
        length_ratio = sum(map(len, outputs)) / max(1, sum(map(len, targets)))
        return Trial(defaults, np.array(by_sentence), total_chrf, bleu, length_ratio)

    start = time.monotonic()
    usual = best = attempt(SearchDefaults(target_lang=profile.target_lang if profile.target_langs else None))
    last_start = start + seconds - 1.5 * (time.monotonic() - start)

    changes: list[dict[str, float]] = [
        {"length_penalty": 2.0 if usual.length_ratio < 1 else 0.6},
        {"no_repeat_ngram": 3},
    ]
    if usual.length_ratio < _TOO_SHORT:  # The model would fill the length with repeats, so those are blocked too.
        ratio = _token_ratio(scoring.encode_pairs(translator.loaded, sources, targets))
        lower, higher = (
            {"min_length_ratio": round(share * ratio, 2), "no_repeat_ngram": 3} for share in _LENGTH_SHARES
        )
        changes = [lower, higher, {"no_repeat_ngram": 2}, *changes]
    for change in changes:
        defaults = best.defaults.model_copy(update=change)
        if defaults != best.defaults and time.monotonic() < last_start and (trial := attempt(defaults)).beats(best):
            best = trial
    return usual, best


def _token_ratio(pairs: Sequence[scoring.EncodedPair]) -> float:
    """Return the value of --min-length-ratio that half of the references would keep to."""
    ratios = [(len(target) - 1) / max(1, len(source) - 1 - UNCOUNTED_TOKENS) for source, target in pairs]
    return min(float(np.median(ratios)), 100)
