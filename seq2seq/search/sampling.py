"""Drawing tokens from a model's distribution: one at a time for a language model, or whole batches of translations."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from seq2seq import kernels
from seq2seq.errors import InputError
from seq2seq.kernels import Array, Ids
from seq2seq.kernels.workers import stop_if_abandoned
from seq2seq.search.decoding import Decoding, Hypothesis
from seq2seq.search.logits_mask import LogitsMask, repeating_tokens


@dataclass(frozen=True)
class SamplingOptions:
    """How the model's distribution is reshaped before a token is drawn. The steps apply in the order of the fields."""

    temperature: float = 1.0  # divides the logits; 0 always takes the likeliest token
    top_k: int | None = None  # keeps only the k likeliest tokens
    top_p: float = 1.0  # keeps the fewest likeliest tokens whose probabilities add up to p
    seed: int | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.temperature, numbers.Real) and 0 <= self.temperature <= 1000):
            raise InputError(f"--temperature must be a number from 0 to 1000, not {self.temperature!r}.")
        if not (isinstance(self.top_p, numbers.Real) and 0 < self.top_p <= 1):
            raise InputError(f"--top-p must be a number above 0 and at most 1, not {self.top_p!r}.")
        for name, value, least in (("top-k", self.top_k, 1), ("seed", self.seed, 0)):
            if value is not None and not (isinstance(value, numbers.Integral) and int(value) >= least):
                raise InputError(f"--{name} must be a whole number of at least {least}, not {value!r}.")


class Sampler:
    """Draws the tokens of one text, and never one of `suppressed_tokens`."""

    def __init__(self, options: SamplingOptions, suppressed_tokens: list[int]) -> None:
        self._options, self._suppressed_tokens = options, suppressed_tokens
        self._random = np.random.default_rng(options.seed)

    def draw(self, logits: Array) -> int:
        """Draw the next token from logits of shape [1, vocab]."""
        scores = np.array(logits[0], np.float64)
        _require_finite(scores)
        scores[self._suppressed_tokens] = -np.inf
        return _draw_token(scores, self._options, self._random)


def sample_search(
    decoding: Decoding,
    logits_mask: LogitsMask,
    max_lengths: Sequence[int],
    options: SamplingOptions,
    seeds: Sequence[Sequence[int]],
    *,
    samples: int = 1,
    length_penalty: float = 1.0,
    no_repeat_ngram: int | None = None,
) -> list[list[Hypothesis]]:
    """Return `samples` independent outputs for each sentence, in the order in which they were drawn.

    `seeds` takes the place of `options.seed`. It has an entry for each sentence, such as (seed, line number), from
    which each sample gets a random stream of its own. So a sample depends neither on the rest of the batch nor on how
    many are drawn. Its score is the model's own, before the temperature, top-k, top-p and the mask.

    Raises FloatingPointError if the logits are not finite.
    """
    # Sample k of sentence s has the index s * samples + k. Each one that has not ended yet is a row.
    streams = [np.random.default_rng(child) for seed in seeds for child in np.random.SeedSequence(seed).spawn(samples)]
    limits = np.repeat(max_lengths, samples)
    finished: dict[int, Hypothesis] = {}
    live = np.arange(len(streams))
    parents = (live // samples).astype(np.int32)  # each row's logits; a sentence's samples share those of step one
    prefixes: Ids = np.empty((len(live), 0), np.int32)  # [rows, length]
    log_probs, blank = np.zeros(len(live)), np.ones(len(live), bool)
    tokens = None
    while len(live):
        stop_if_abandoned()
        logits, length = kernels.to_host(decoding.step(tokens)), prefixes.shape[1]
        _require_finite(logits)
        mask_of_row = logits_mask.choose_masks(blank, limits[live] - length)
        banned = repeating_tokens(prefixes, no_repeat_ngram)
        tokens = np.empty(len(live), np.int32)
        for row, index in enumerate(live):
            scores = np.add(logits[parents[row]], logits_mask.masks[mask_of_row[row]], dtype=np.float64)
            scores[banned[row, banned[row] >= 0]] = -np.inf
            tokens[row] = _draw_token(scores, options, streams[index])
        log_probs += logits[parents, tokens] - _log_sum_exp(logits)[parents]

        ends = tokens == logits_mask.end
        for index, log_prob, prefix in zip(live[ends], log_probs[ends].tolist(), prefixes[ends].tolist(), strict=True):
            score = log_prob / (length + 1) ** length_penalty
            finished[index] = Hypothesis(score, log_prob, prefix, capped=length == int(limits[index]))

        decoding.select(parents[~ends])
        live, tokens, log_probs = live[~ends], tokens[~ends], log_probs[~ends]
        prefixes = np.column_stack([prefixes[~ends], tokens])
        blank = blank[~ends] & ~logits_mask.visible[tokens]
        parents = np.arange(len(live), dtype=np.int32)
    return [[finished[sentence * samples + k] for k in range(samples)] for sentence in range(len(seeds))]


def _draw_token(scores: Array, options: SamplingOptions, random: np.random.Generator) -> int:
    """Draw from one row of float64 logits, in which the tokens that are not allowed are -inf."""
    if options.temperature < 1e-6 or options.top_k == 1:
        return int(scores.argmax())
    tokens = np.arange(len(scores))
    if options.top_k and options.top_k < len(scores):
        tokens = np.argpartition(-scores, options.top_k)[: options.top_k]
    if options.top_p < 1:
        tokens = tokens[np.argsort(-scores[tokens])]
    cumulative = np.cumsum(np.exp((scores[tokens] - scores.max()) / options.temperature))  # not normalised
    nucleus_mass = cumulative[np.searchsorted(cumulative, options.top_p * cumulative[-1])]
    return int(tokens[np.searchsorted(cumulative, random.random() * nucleus_mass, "right")])


def _log_sum_exp(logits: Array) -> Array:
    """Return the logarithm of the softmax's denominator for each row."""
    largest = logits.max(1)
    normalizers: Array = largest + np.log(np.exp(logits - largest[:, None]).sum(1, dtype=np.float64))
    return normalizers


def _require_finite(logits: Array) -> None:
    if not np.isfinite(logits).all():
        raise FloatingPointError("the model's output is not finite")
