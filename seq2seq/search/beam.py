"""Beam search over a batch of sentences."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from seq2seq import kernels
from seq2seq.kernels import Array, Ids
from seq2seq.search.constraints import Tracker


class Decoding(Protocol):
    """A model at work on a batch. It starts with one hypothesis for each sentence."""

    def step(self, tokens: Ids | None) -> Array:
        """Extend each hypothesis by its token (None at first), and give logits for the next: [hypotheses, vocab]."""

    def select(self, hypotheses: Ids) -> None:
        """Go on with these hypotheses, some perhaps repeated. Those of one sentence stay together, in its turn."""


class Hypothesis(NamedTuple):
    score: float  # log_prob / length ** length_penalty, where the length counts the end mark
    log_prob: float
    tokens: list[int]  # without the end mark
    capped: bool  # ended by the length limit, and not by the model


class LogitsMask:
    """Which tokens may come next. An output holds only text, and is never blank."""

    ANY, NOT_END, VISIBLE, END = range(4)

    def __init__(self, size: int, end: int, suppressed_tokens: Sequence[int], visible: Sequence[int]) -> None:
        self.end = end
        self.visible = np.zeros(size, bool)
        self.visible[visible] = True
        self.masks = np.full((4, size), -np.inf, np.float32)
        self.masks[[self.ANY, self.NOT_END]] = 0
        self.masks[:, suppressed_tokens] = self.masks[self.NOT_END, end] = -np.inf
        self.masks[self.VISIBLE, self.visible] = self.masks[self.END, end] = 0

    def choose_masks(self, blank: Array, room: Array) -> Ids:
        """For hypotheses that are so far `blank` or not, with `room` for that many more tokens before the end mark."""
        masks = np.where(blank, np.where(room == 1, self.VISIBLE, self.NOT_END), self.ANY)
        return np.where(room == 0, self.END, masks).astype(np.int32)


class Beam(NamedTuple):
    width: int
    length_penalty: float = 1.0
    no_repeat: int | None = None  # the length of the runs of tokens that may come only once
    keep: int | None = None  # of the finished hypotheses, if not a whole beam


def beam_search(
    decoding: Decoding, logits_mask: LogitsMask, max_lengths: Sequence[int], beam: Beam, tracker: Tracker | None = None
) -> list[list[Hypothesis]]:
    """Up to a beam of hypotheses for each sentence, best first; perhaps none, if `tracker` holds it to constraints.

    Raises FloatingPointError if the logits are not finite.
    """
    search = _Search(logits_mask, max_lengths, beam, tracker)
    tokens = None
    while len(search.sentences):
        parents, tokens = search.advance(decoding.step(tokens))
        decoding.select(parents)
    return search.results(beam.keep or beam.width)


class _Ended(NamedTuple):
    """The hypotheses that ended at one step."""

    sentences: Array
    scores: Array
    log_probs: Array
    tokens: Ids


class _Search:
    """The live hypotheses are rows, `width` to a sentence: one at first, and then the beam."""

    def __init__(
        self, logits_mask: LogitsMask, max_lengths: Sequence[int], beam: Beam, tracker: Tracker | None
    ) -> None:
        self._logits_mask, self._tracker = logits_mask, tracker
        self._beam, self._length_penalty, self._no_repeat, _ = beam
        count = len(max_lengths)
        self._max_lengths = np.array(max_lengths)
        self.sentences = np.arange(count)  # those still searched
        self._log_probs: Array = np.zeros((count, 1))  # [sentences, width]
        self._tokens: Ids = np.empty((count, 0), np.int32)  # [rows, length]
        self._blank = np.ones(count, bool)  # [rows]
        self._ended: list[_Ended] = []
        self._best, self._endings = np.full(count, -np.inf), np.zeros(count, int)  # by sentence: a score, a count

    def advance(self, logits: Array) -> tuple[Ids, Ids]:
        """Take one step, and return the row that each new row extends, and its token."""
        log_probs, parents, tokens = self._candidates(logits)  # [sentences, candidates], in order of merit
        ending = (tokens == self._logits_mask.end) & (log_probs > -np.inf)
        normalizer = (self._tokens.shape[1] + 1) ** self._length_penalty
        # An ending counts only if it would have been in the beam; with a beam of one, that is greedy search.
        place, rank = np.nonzero(ending[:, : self._beam])
        if len(place):
            ended, totals = self.sentences[place], log_probs[place, rank]
            self._ended.append(_Ended(ended, totals / normalizer, totals, self._tokens[parents[place, rank]]))
            np.maximum.at(self._best, ended, totals / normalizer)
            np.add.at(self._endings, ended, 1)

        places = np.arange(len(self.sentences))[:, None]
        living = np.argsort(ending, axis=1, kind="stable")[:, : self._beam]
        log_probs = np.where(ending, -np.inf, log_probs)[places, living]
        # A sentence is done when a beam has ended, and no live hypothesis would be the best if it ended here for free.
        to_beat = np.where(self._endings[self.sentences] < self._beam, -np.inf, self._best[self.sentences])
        hopeful = log_probs.max(1) / normalizer > to_beat
        parents, tokens = parents[places, living][hopeful].ravel(), tokens[places, living][hopeful].ravel()

        self.sentences, self._log_probs = self.sentences[hopeful], log_probs[hopeful]
        self._tokens = np.column_stack([self._tokens[parents], tokens])
        self._blank = self._blank[parents] & ~self._logits_mask.visible[tokens]
        if self._tracker:
            self._tracker.select(parents, tokens)
        return parents, tokens

    def _candidates(self, logits: Array) -> tuple[Array, Ids, Ids]:
        """Each sentence's best extensions: twice the beam, since as many as a beam of them may be endings."""
        count, width = self._log_probs.shape
        steps, tokens = self._extensions(logits, np.repeat(self._max_lengths[self.sentences], width))
        totals, places = (self._log_probs.reshape(-1, 1) + steps).reshape(count, -1), np.arange(count)[:, None]
        ranked = self._tracker.rank(totals, tokens) if self._tracker else np.argsort(-totals, axis=1, kind="stable")
        best = ranked[:, : 2 * self._beam]
        parents = (places * width + best // tokens.shape[1]).astype(np.int32)
        return totals[places, best], parents, tokens.reshape(count, -1)[places, best]

    def _extensions(self, logits: Array, max_lengths: Array) -> tuple[Array, Ids]:
        """The log-probabilities and the tokens that are worth a look in each row."""
        rows, room, k = len(logits), max_lengths - self._tokens.shape[1], kernels.of(logits)
        masks, mask_of_row = self._logits_mask.masks, self._logits_mask.choose_masks(self._blank, room)
        if self._tracker:
            masks, mask_of_row = masks[mask_of_row], np.arange(rows, dtype=np.int32)
            wanted = self._tracker.restrict(masks, room)
        banned = _repeats(self._tokens, self._no_repeat) if self._no_repeat else self._tokens[:, :0]
        # At most one of a row's extensions is an ending; and after that one, greedy search needs no other.
        each = self._beam + (self._beam > 1) + banned.shape[1]
        steps, tokens = np.empty((rows, each), logits.dtype), np.empty((rows, each), np.int32)
        normalizers = np.empty(rows, logits.dtype)
        k.top_tokens(logits, masks, mask_of_row, steps, tokens, normalizers)
        if not np.isfinite(normalizers).all():
            raise FloatingPointError("the model's output is not finite")
        for column in banned.T:
            steps[tokens == column[:, None]] = -np.inf
        if self._tracker:
            forced = np.take_along_axis(k.to_host(logits), wanted, 1) - normalizers[:, None]
            return np.hstack([steps, np.where(wanted < 0, -np.inf, forced)]), np.hstack([tokens, wanted.clip(0)])
        return steps, tokens

    def results(self, keep: int) -> list[list[Hypothesis]]:
        found: list[list[Hypothesis]] = [[] for _ in self._max_lengths]
        if not self._ended:
            return found
        sentences, scores, log_probs = (np.concatenate(column) for column in list(zip(*self._ended, strict=True))[:3])
        rows = [(ended.tokens, row) for ended in self._ended for row in range(len(ended.tokens))]
        order = np.lexsort((-scores, sentences))
        order = order[np.arange(len(order)) - np.searchsorted(sentences[order], sentences[order]) < keep]
        caps = self._max_lengths.tolist()
        for i, sentence, score, log_prob in zip(
            *(x.tolist() for x in (order, sentences[order], scores[order], log_probs[order])), strict=True
        ):
            tokens = rows[i][0][rows[i][1]].tolist()
            found[sentence].append(Hypothesis(score, log_prob, tokens, len(tokens) == caps[sentence]))
        return found


def _repeats(tokens: Ids, n: int) -> Ids:
    """For each row, the tokens that would end an n-gram which it already has; filled up with -1."""
    followers = tokens[:, n - 1 :]
    matches = np.ones(followers.shape, bool)
    for back in range(1, n if followers.size else 0):
        matches &= tokens[:, n - 1 - back : -back] == tokens[:, [-back]]
    return -np.sort(np.where(matches, -followers, 1), axis=1)[:, : matches.sum(1).max()]
