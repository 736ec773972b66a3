"""Tune a model's beam search on its validation set, at the end of training.

A model that has seen little text ends its outputs too soon, and repeats itself. The options are tried one after
another, and one is kept only if its gain is too large to be chance, or if it corrects the outputs' length.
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
_PAIRS_FOR_LENGTH, _MIN_CORRECTION = 200, 0.002  # The latter is a share of the references' words.
_LENGTH_SHARES = (0.7, 0.9)  # A minimum length is tried at these shares of the references' usual length.


class Trial(NamedTuple):
    defaults: SearchDefaults
    sentence_chrf: Array
    chrf: float
    bleu: float
    length_ratio: float  # in characters
    word_ratio: float  # the same in words, as BLEU counts them

    def beats(self, other: "Trial") -> bool:
        """A longer output alone can raise chrF, so where BLEU tells outputs apart, it must not fall."""
        gains = self.sentence_chrf - other.sentence_chrf
        is_significant = gains.mean() * np.sqrt(len(gains)) > _MIN_Z_SCORE * gains.std()
        if other.bleu < MIN_TELLING_BLEU:
            return bool(is_significant)
        return self.bleu >= other.bleu and (bool(is_significant) or self._corrects_length_of(other))

    def _corrects_length_of(self, other: "Trial") -> bool:
        """The best length penalty gives the references' length, but chrF favours longer outputs than that.

        A few hundred pairs show that length well, though they are too few to prove a gain of half a point.
        """
        if self.defaults.length_penalty == other.defaults.length_penalty or len(self.sentence_chrf) < _PAIRS_FOR_LENGTH:
            return False
        return abs(other.word_ratio - 1) - abs(self.word_ratio - 1) >= _MIN_CORRECTION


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
        total_chrf, bleu = (metric.corpus_score(outputs, None) for metric in (metrics.chrf, metrics.bleu))
        length_ratio = sum(map(len, outputs)) / max(1, sum(map(len, targets)))
        return Trial(defaults, np.array(by_sentence), total_chrf.score, bleu.score, length_ratio, bleu.ratio)

    start = time.monotonic()
    usual = best = attempt(SearchDefaults(target_lang=profile.target_lang if profile.target_langs else None))
    last_start = start + seconds - 1.5 * (time.monotonic() - start)

    if usual.length_ratio < _TOO_SHORT:  # The model would fill the length with repeats, so those are blocked too.
        ratio = _token_ratio(scoring.encode_pairs(translator.loaded, sources, targets))
        changes = [{"min_length_ratio": round(share * ratio, 2), "no_repeat_ngram": 3} for share in _LENGTH_SHARES]
        changes += [{"no_repeat_ngram": 2}, {"length_penalty": 2.0}]
    else:
        is_short = (usual.length_ratio if usual.bleu < MIN_TELLING_BLEU else usual.word_ratio) < 1
        changes = [{"length_penalty": penalty} for penalty in ((1.4, 2.0) if is_short else (0.6,))]
    changes.append({"no_repeat_ngram": 3})
    for change in changes:
        defaults = best.defaults.model_copy(update=change)
        if defaults != best.defaults and time.monotonic() < last_start and (trial := attempt(defaults)).beats(best):
            best = trial
    return usual, best


def _token_ratio(pairs: Sequence[scoring.EncodedPair]) -> float:
    """Return the value of --min-length-ratio that half of the references would keep to."""
    ratios = [(len(target) - 1) / max(1, len(source) - 1 - UNCOUNTED_TOKENS) for source, target in pairs]
    return min(float(np.median(ratios)), 100)
