"""Lexical constraints: phrases that an output has to contain.

The method is dynamic beam allocation (Post and Vilar, 2018; Hu et al., 2019). Hypotheses that have made equal progress
with the phrases form a bank, and compete only within it. So the model still chooses where each phrase goes.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seq2seq.kernels import Array, Ids

Tokens = tuple[int, ...]


class Phrase(NamedTuple):
    """One constraint."""

    spellings: Sequence[Tokens]  # the output has to contain any one of these
    whole_word: bool = False  # whether the token after it has to begin a new word
    after: int | None = None  # the index of a phrase that has to come earlier in the output


class State(NamedTuple):
    """How far one hypothesis has come with its phrases."""

    met: int = 0  # bit i is set once phrase i is complete
    begun: Tokens = ()  # the last tokens of the hypothesis, if they are the beginning of a phrase
    word_ends: bool = False  # whether a `whole_word` phrase has just been completed

    def has_met(self, phrase: int) -> bool:
        return bool(self.met >> phrase & 1)


class Constraints:
    """The phrases of one sentence. The `reserved` tokens may be written only as part of a phrase."""

    def __init__(self, phrases: Sequence[Phrase], reserved: Sequence[int] = ()) -> None:
        self._phrases, self.reserved = phrases, list(reserved)
        self.has_whole_words = any(phrase.whole_word for phrase in phrases)
        self.tokens = {token for phrase in phrases for tokens in phrase.spellings for token in tokens}
        self._lengths = [max(map(len, phrase.spellings)) for phrase in phrases]
        self.length = sum(self._lengths) + max(len(phrases) - 1, 0)  # the most tokens that all the phrases need

    def is_met(self, state: State) -> bool:
        """Tell whether every phrase is complete."""
        return state.met == (1 << len(self._phrases)) - 1

    def progress(self, state: State) -> int:
        """Return the state's bank: 2 for each phrase token so far, minus 1 while the next must wait for a word's end.

        Every state then has a successor with more progress, and the furthest hypothesis always stays in the beam. So
        the search meets all phrases within `length` tokens, whatever the model prefers.
        """
        tokens = sum(length for index, length in enumerate(self._lengths) if state.has_met(index)) + len(state.begun)
        waiting = state.word_ends and not self.is_met(state)
        return 2 * tokens - 1 if waiting else 2 * tokens

    def wanted(self, state: State) -> list[int]:
        """Return the tokens that continue the phrase which is begun, or if none is, the tokens that begin one."""
        done = len(state.begun)
        spellings = (tokens for _, tokens in self._open(state) if tokens[:done] == state.begun and len(tokens) > done)
        return list(dict.fromkeys(tokens[done] for tokens in spellings))

    def after(self, state: State, token: int) -> State:
        """Return the state after one more token, by the longest run of last tokens that is or begins a phrase."""
        last, spellings = (*state.begun, token), self._open(state)
        for tail in (last[start:] for start in range(len(last))):
            for index, tokens in spellings:
                if tokens == tail:
                    return State(state.met | 1 << index, (), self._phrases[index].whole_word)
            if any(tokens[: len(tail)] == tail for _, tokens in spellings):
                return State(state.met, tail)
        return State(state.met)

    def _open(self, state: State) -> list[tuple[int, Tokens]]:
        """Return every spelling of the phrases that may come next, each with the index of its phrase."""
        return [
            (index, tokens)
            for index, phrase in enumerate(self._phrases)
            if not state.has_met(index) and (phrase.after is None or state.has_met(phrase.after))
            for tokens in phrase.spellings
        ]


class _Banks(dict[int, int]):
    """The bank that each next token leads to, from one state."""

    def __init__(self, constraints: Constraints, state: State) -> None:
        super().__init__({token: constraints.progress(constraints.after(state, token)) for token in constraints.tokens})
        self._after_any_other = constraints.progress(State(state.met))

    def __missing__(self, token: int) -> int:
        return self._after_any_other


class Tracker:
    """Keeps the `State` of each live hypothesis of a search. `continuing` marks the tokens that continue a word."""

    def __init__(self, constraints: Sequence[Constraints], end: int, continuing: Array) -> None:
        self._end, self._continuing = end, continuing
        self._rows = [(one, State()) for one in constraints]
        self._after, self._banks = functools.cache(Constraints.after), functools.cache(_Banks)
        self._wanted = functools.cache(Constraints.wanted)

    def restrict(self, masks: Array, remaining: Array) -> Ids:
        """Ban in each row of `masks` what its constraints forbid, and return its wanted tokens, padded with -1."""
        wanted = []
        for mask, (constraints, state), left in zip(masks, self._rows, remaining, strict=True):
            mask[constraints.reserved] = -np.inf
            tokens = self._wanted(constraints, state) if left else []
            if state.word_ends:
                mask[self._continuing] = -np.inf
                tokens = [token for token in tokens if not self._continuing[token]]
            if not constraints.is_met(state):
                mask[self._end] = -np.inf
            mask[tokens] = -np.inf  # the search adds these to its candidates, so it must not find them as well
            wanted.append(tokens)
        most = max(map(len, wanted))
        padded = [tokens + [-1] * (most - len(tokens)) for tokens in wanted]
        return np.array(padded, np.int32).reshape(len(wanted), most)

    def rank(self, totals: Array, tokens: Ids) -> Array:
        """Return the order of each sentence's candidates: the best of every bank, then the second best, and so on.

        Within each round, the furthest bank comes first, and the others follow by their log-probability. `totals` holds
        those as [sentences, candidates], and `tokens` holds the same candidates as [rows, candidates of each].
        """
        rows = zip(self._rows, tokens.tolist(), strict=True)
        banks = np.array([[*map(self._banks(one, state).__getitem__, row)] for (one, state), row in rows])
        banks = np.where(totals > -np.inf, banks.reshape(totals.shape), -1)  # impossible candidates go to bank -1
        by_bank, columns = np.lexsort((-totals, -banks)), np.arange(totals.shape[1])
        banks, totals = np.take_along_axis(banks, by_bank, 1), np.take_along_axis(totals, by_bank, 1)
        starts_bank = np.diff(banks, prepend=-2) != 0
        rank_in_bank = columns - np.maximum.accumulate(np.where(starts_bank, columns, 0), axis=1)
        order = np.lexsort((-totals, banks != banks[:, :1], rank_in_bank, banks < 0))  # the last key counts most
        return np.take_along_axis(by_bank, order, 1)

    def select(self, parents: Ids, tokens: Ids) -> None:
        """Follow the search by one step, in which new row i extends row `parents[i]` by `tokens[i]`."""
        rows = (self._rows[parent] for parent in parents)
        self._rows = [
            (one, self._after(one, state, token)) for (one, state), token in zip(rows, tokens.tolist(), strict=True)
        ]
