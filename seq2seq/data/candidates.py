"""Drawing the candidates of a sampled softmax, which spares a training step most of the output layer."""

import numpy as np
from numpy.typing import NDArray

from seq2seq.data.batch import Batch, Candidates, ranges
from seq2seq.data.shuffling import hash_key
from seq2seq.data.word_alignment import TokenTranslations

_PENALTY = 50  # A penalised token counts so many times in the softmax's denominator.


class CandidateSampler:
    """A batch's candidates are its target tokens, the likely translations of its source tokens, and a random sample.

    The translations are what a model confuses, such as other forms of the right word, and a sample would seldom hold
    them. The sample has about `count` tokens, each with a chance that grows as the square root of its frequency.

    A lexical start favours the source's own tokens, so the model would leave words untranslated. Against that,
    `penalise_unseen` understates the chances of the tokens that no target has, which makes the loss push them lower.
    The tokens from `first_new` on are always drawn. They were added to the vocabulary, and start out alike.
    """

    def __init__(
        self,
        token_counts: NDArray[np.float64],
        translations: TokenTranslations,
        count: float,
        penalise_unseen: bool = False,
        first_new: int | None = None,
    ) -> None:
        roots = np.sqrt(token_counts + 0.5)  # A token that no target has is drawn too, or its logit would never fall.
        self._chances = np.minimum(1, count * roots / roots.sum())
        if first_new is not None:
            self._chances[first_new:] = 1
        order = np.argsort(translations.sources, kind="stable")
        self._sources, self._targets = translations.sources[order], translations.targets[order]
        self._penalties = np.where(penalise_unseen & (token_counts == 0), _PENALTY, 1)

    def draw(self, batch: Batch, key: str) -> Candidates:
        """Return the candidates for this batch. The same key gives the same ones."""
        sources = np.flatnonzero(np.bincount(batch.source.ids)).astype(self._sources.dtype)
        starts, stops = self._sources.searchsorted(sources), self._sources.searchsorted(sources, "right")
        chances = self._chances.copy()
        chances[batch.target.ids] = chances[self._targets[ranges(starts, stops - starts)]] = 1
        ids = np.flatnonzero(np.random.default_rng(hash_key(key)).random(len(chances)) < chances)
        return Candidates(ids.astype(np.int32), (chances[ids] / self._penalties[ids]).astype(np.float32))
