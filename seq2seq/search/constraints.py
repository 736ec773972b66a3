"""Phrases that an output has to hold, by dynamic beam allocation (Post and Vilar, 2018; Hu et al., 2019).

Hypotheses compete only with those that have come equally far with the phrases, so the model chooses where each goes.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seq2seq.kernels import Array, Ids

Tokens = tuple[int, ...]


class Phrase(NamedTuple):
    spellings: Sequence[Tokens]  # any one will do
    whole_word: bool = False  # the next token may not continue it
    after: int | None = None  # the phrase that has to come first


class State(NamedTuple):
    met: int = 0  # a bit for each phrase
    begun: Tokens = ()  # the output's last tokens, as far as they begin a phrase
    word_ends: bool = False


class Constraints:
    """Of one sentence. `reserved` tokens may come only as the next token of a phrase."""

    def __init__(self, phrases: Sequence[Phrase], reserved: Sequence[int] = ()) -> None:
        self._phrases, self.reserved = phrases, list(reserved)
        self._lengths = [max(map(len, phrase.spellings)) for phrase in phrases]
        self.length = sum(self._lengths) + max(len(phrases) - 1, 0)  # with a token between each two

    def is_met(self, state: State) -> bool:
        return state.met + 1 == 1 << len(self._phrases)

    def progress(self, state: State) -> int:
        """Count two for each token of the phrases so far, less one while the next phrase must wait for a word to end.

        Every state then has a successor with more progress, and the furthest hypothesis always stays in the beam. So
        the search meets all phrases within `length` tokens, whatever the model prefers.
        """
        met = sum(length for place, length in enumerate(self._lengths) if state.met >> place & 1)
        return 2 * (met + len(state.begun)) - (state.word_ends and not self.is_met(state))

    def wanted(self, state: State) -> list[int]:
        """The tokens that go on with the phrase that is begun, or else begin one."""
        done = len(state.begun)
        return list(
            {tokens[done]: None for _, tokens in self._open(state) if tokens[:done] == state.begun and tokens[done:]}
        )

    def after(self, state: State, token: int) -> State:
        last, spellings = (*state.begun, token), self._open(state)
        for tail in (last[start:] for start in range(len(last))):
            for place, tokens in spellings:
                if tokens == tail:
                    return State(state.met | 1 << place, (), self._phrases[place].whole_word)
            if any(tokens[: len(tail)] == tail for _, tokens in spellings):
                return State(state.met, tail)
        return State(state.met)

    def _open(self, state: State) -> list[tuple[int, Tokens]]:
        return [
            (place, tokens)
            for place, phrase in enumerate(self._phrases)
            if not state.met >> place & 1 and (phrase.after is None or state.met >> phrase.after & 1)
            for tokens in phrase.spellings
        ]


class Tracker:
    """The state of each live hypothesis in a search. `continuing` marks the tokens that continue a word."""

    def __init__(self, constraints: Sequence[Constraints], end: int, continuing: Array) -> None:
        self._end, self._continuing = end, continuing
        self._rows = [(one, State()) for one in constraints]
        self._after, self._progress = functools.cache(Constraints.after), functools.cache(Constraints.progress)
        self._wanted = functools.cache(Constraints.wanted)

    def restrict(self, masks: Array, room: Array) -> Ids:
        """Close in each row's mask what it may not do. Returns the tokens that it wants, filled up with -1."""
        wanted = []
        for mask, (constraints, state), left in zip(masks, self._rows, room, strict=True):
            mask[constraints.reserved] = -np.inf
            tokens = self._wanted(constraints, state) if left else []
            if state.word_ends:
                mask[self._continuing] = -np.inf
                tokens = [token for token in tokens if not self._continuing[token]]
            if not constraints.is_met(state):
                mask[self._end] = -np.inf
            mask[tokens] = -np.inf  # they are candidates in any case, and must not be so twice
            wanted.append(tokens)
        most = max(map(len, wanted))
        return np.array([tokens + [-1] * (most - len(tokens)) for tokens in wanted], np.int32).reshape(
            len(wanted), most
        )

    def rank(self, totals: Array, tokens: Ids) -> Array:
        """Order each sentence's candidates: the best of each degree of progress, the furthest first; then the seconds.

        `totals` is [sentences, candidates], and `tokens` has the same candidates as [rows, candidates of each].
        """
        rows = zip(self._rows, tokens.tolist(), strict=True)
        banks = np.array(
            [[self._progress(one, self._after(one, state, token)) for token in row] for (one, state), row in rows]
        )
        banks = np.where(totals > -np.inf, banks.reshape(totals.shape), -1)
        by_bank, places = np.lexsort((-totals, -banks)), np.arange(totals.shape[1])
        banks, totals = (np.take_along_axis(values, by_bank, 1) for values in (banks, totals))
        rank = places - np.maximum.accumulate(np.where(np.diff(banks, prepend=-2) != 0, places, 0), axis=1)
        return np.take_along_axis(by_bank, np.lexsort((-totals, banks != banks[:, :1], rank, banks < 0)), 1)

    def select(self, parents: Ids, tokens: Ids) -> None:
        rows = (self._rows[parent] for parent in parents)
        self._rows = [
            (one, self._after(one, state, token)) for (one, state), token in zip(rows, tokens.tolist(), strict=True)
        ]
