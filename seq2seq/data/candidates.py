"""Drawing the candidates of a sampled softmax, which spares a training step most of the output layer."""

import numpy as np
from numpy.typing import NDArray

from seq2seq.data.batch import Candidates, Ids
from seq2seq.data.shuffling import hash_key

_PENALTY = 50  # A penalised token counts so many times in the softmax's denominator.


class CandidateSampler:
    """Draws about `count` tokens for each batch, each with a chance that grows as the square root of its frequency.

    A lexical start favours the source's own tokens, so the model would leave words untranslated. Against that,
    `penalise_unseen` understates the chances of the tokens that no target has, which makes the loss push them lower.
    """

    def __init__(self, token_counts: NDArray[np.float64], count: float, penalise_unseen: bool = False) -> None:
        smoothed = token_counts + 0.5  # A token that no target has is drawn too, or its logit would never fall.
        self._frequencies = smoothed / smoothed.sum()
        roots = np.sqrt(self._frequencies)
        self._chances = np.minimum(1, count * roots / roots.sum())
        self._penalties = np.where(penalise_unseen & (token_counts == 0), _PENALTY, 1)

    def draw(self, targets: Ids, key: str) -> Candidates:
        """Return the candidates for a batch with these target tokens. The same key gives the same ones."""
        is_taken = np.random.default_rng(hash_key(key)).random(len(self._chances)) < self._chances
        is_taken[targets] = True
        ids = np.flatnonzero(is_taken)
        # A token is missing only if it is neither drawn nor among the targets.
        chances = 1 - (1 - self._chances[ids]) * np.exp(-len(targets) * self._frequencies[ids])
        return Candidates(ids.astype(np.int32), (chances / self._penalties[ids]).astype(np.float32))
