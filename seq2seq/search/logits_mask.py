"""Which tokens a search may choose next."""

from collections.abc import Sequence

import numpy as np

from seq2seq.kernels import Array, Ids


class LogitsMask:
    """Keeps an output free of suppressed tokens, within its length limit, and from being blank.

    `masks` is [8, vocab]. It holds 0 where a token is allowed and -inf where it is not, so a row of it can be added to
    a row of logits. `visible` lists the tokens that are more than whitespace. The second four rows are like the first,
    but allow the suppressed tokens in `markers`.
    """

    ANY, NOT_EOS, ONLY_VISIBLE, ONLY_EOS = range(4)  # the rows of `masks`
    WITH_MARKERS = 4  # This is added to any of those.

    def __init__(
        self, size: int, end: int, suppressed_tokens: Sequence[int], visible: Sequence[int], markers: Sequence[int] = ()
    ) -> None:
        self.end = end
        self.visible = np.zeros(size, bool)
        self.visible[visible] = True
        self.masks = np.full((4, size), -np.inf, np.float32)
        self.masks[[self.ANY, self.NOT_EOS]] = 0
        self.masks[:, suppressed_tokens] = -np.inf
        self.masks[self.NOT_EOS, end] = -np.inf
        self.masks[self.ONLY_VISIBLE, self.visible] = 0
        self.masks[self.ONLY_EOS, end] = 0
        self.masks = np.tile(self.masks, (2, 1))
        for row in (self.ANY, self.NOT_EOS):
            self.masks[row + self.WITH_MARKERS, list(markers)] = 0

    def choose_masks(self, blank: Array, remaining: Array) -> Ids:
        """Return the row of `masks` that applies to each hypothesis.

        `blank` says whether it has no visible token yet, and `remaining` how many more tokens it may have before EOS.
        """
        if_blank = np.where(remaining == 1, self.ONLY_VISIBLE, self.NOT_EOS)
        rows = np.where(blank, if_blank, self.ANY)
        return np.where(remaining == 0, self.ONLY_EOS, rows).astype(np.int32)


def repeating_tokens(tokens: Ids, n: int | None) -> Ids:
    """Return for each row of `tokens` those that would complete an n-gram which it already has, padded with -1.

    With n = 2, the row `a b a c a` gives `b` and `c`. With n = None or 0, nothing is banned.
    """
    if not n or tokens.shape[1] < n:
        return tokens[:, :0]
    last_of_ngram = tokens[:, n - 1 :]  # [rows, n-grams]
    # An n-gram would be repeated if its first n - 1 tokens equal the last n - 1 of the row.
    matches = np.ones(last_of_ngram.shape, bool)
    for back in range(1, n):
        matches &= tokens[:, n - 1 - back : -back] == tokens[:, [-back]]
    padding_last = -np.sort(np.where(matches, -last_of_ngram, 1), axis=1)
    return padding_last[:, : matches.sum(1).max()]
