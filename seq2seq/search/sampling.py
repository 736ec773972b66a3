"""Drawing tokens from a model's distribution."""

import numbers
from dataclasses import dataclass

import numpy as np

from seq2seq.errors import InputError
from seq2seq.kernels import Array


@dataclass(frozen=True)
class SamplingOptions:
    temperature: float = 1.0  # 0: greedy
    top_k: int | None = None
    top_p: float = 1.0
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
    """The temperature comes first; then the `top_k` likeliest are kept; then the fewest of those that make `top_p`."""

    def __init__(self, options: SamplingOptions, banned: list[int]) -> None:
        self._options, self._banned, self._random = options, banned, np.random.default_rng(options.seed)

    def draw(self, logits: Array) -> int:
        """From [1, vocab]."""
        options, scores = self._options, np.array(logits[0], np.float64)
        if not np.isfinite(scores).all():
            raise FloatingPointError("the model's output is not finite")
        scores[self._banned] = -np.inf
        if options.temperature < 1e-6 or options.top_k == 1:
            return int(scores.argmax())
        tokens = np.arange(len(scores))
        if options.top_k and options.top_k < len(scores):
            tokens = np.argpartition(-scores, options.top_k)[: options.top_k]
        if options.top_p < 1:
            tokens = tokens[np.argsort(-scores[tokens])]
        totals = np.cumsum(np.exp((scores[tokens] - scores.max()) / options.temperature))
        kept = totals[np.searchsorted(totals, options.top_p * totals[-1])]
        return int(tokens[np.searchsorted(totals, self._random.random() * kept, "right")])
