"""Significance tests: would two systems rank the same on another test set of this kind?"""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from sacrebleu.significance import PairedTest

from seq2seq.evaluation.metrics import References

_RESAMPLES = 1000  # the default of the sacrebleu command
_ACCURACY_RESAMPLES, _ACCURACY_SEED = 100_000, 12345


class Estimate(NamedTuple):
    """One system's result on one metric."""

    score: float
    ci: float  # half the width of the 95% bootstrap interval
    p: float | None  # of the difference from the first system; None for that system itself


def paired_bootstrap(outputs: Sequence[Sequence[str]], references: References) -> tuple[dict[str, list[Estimate]], str]:
    """Run sacreBLEU's paired bootstrap. Return each system's `bleu` and `chrf`, and BLEU's signature."""
    metrics = {"bleu": references.bleu, "chrf": references.chrf}
    systems = [(f"system {number}", output) for number, output in enumerate(outputs, 1)]
    signatures, results = PairedTest(systems, metrics, None, "bs", _RESAMPLES)()
    estimates: dict[str, list[Estimate]] = {name: [] for name in metrics}
    for name, column in zip(metrics, signatures, strict=True):
        for result in results[column]:
            assert not isinstance(result, str)  # only the column of the systems' names holds strings
            score, p = min(result.score, 100.0), result.p_value
            # Every resample differs at least as much as equal scores do. sacreBLEU counts only those that differ
            # more, and so gives its smallest p-value to identical outputs.
            if p is not None and score == estimates[name][0].score:
                p = 1.0
            estimates[name].append(Estimate(score, float(result.ci or 0), p))
    return estimates, next(iter(signatures.values())).format()


def paired_accuracy(outputs: Sequence[Sequence[str]], references: References) -> list[Estimate]:
    """Return each system's share of exact matches, tested against the first system's."""
    correct = [references.exact_matches(output) for output in outputs]
    p_values = [None, *(mcnemar_p(correct[0], other) for other in correct[1:])]
    return [Estimate(statistics.fmean(one), _accuracy_ci(one), p) for one, p in zip(correct, p_values, strict=True)]


def mcnemar_p(first: Sequence[bool], second: Sequence[bool]) -> float:
    """Return the two-sided p-value of McNemar's exact test, given which items each of two systems got right.

    Only the n items that just one of them got right count. If the systems are equally good, each of those falls to
    either like a fair coin. So p = 2 P(X <= k) for X ~ Binomial(n, 1/2), where k fell to the worse system.
    """
    only_first = sum(a and not b for a, b in zip(first, second, strict=True))
    only_second = sum(b and not a for a, b in zip(first, second, strict=True))
    n, k = only_first + only_second, min(only_first, only_second)
    if 2 * k + 1 >= n:  # no split could be more even
        return 1.0
    # In logarithms, since 2 ** n overflows a float on a large test set.
    log_chances = (
        math.lgamma(n + 1) - math.lgamma(i + 1) - math.lgamma(n - i + 1) - n * math.log(2) for i in range(k + 1)
    )
    return 2 * math.fsum(map(math.exp, log_chances))


def _accuracy_ci(correct: Sequence[bool]) -> float:
    """Return half the width of the 95% bootstrap interval. A resample's count of right items is a binomial draw."""
    random = np.random.default_rng(_ACCURACY_SEED)
    counts = random.binomial(len(correct), statistics.fmean(correct), _ACCURACY_RESAMPLES)
    low, high = np.quantile(counts, [0.025, 0.975])
    return float(high - low) / 2 / len(correct)
