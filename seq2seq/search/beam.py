"""Beam search over a batch of sentences."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from seq2seq import kernels
from seq2seq.kernels import Array, Ids
from seq2seq.kernels.replay import ReplayedDecoding
from seq2seq.kernels.workers import stop_if_abandoned
from seq2seq.search.constraints import Tracker
from seq2seq.search.decoding import Decoding, Hypothesis
from seq2seq.search.logits_mask import LogitsMask, repeating_tokens
from seq2seq.search.shortlist import ShortlistedBatch


class Beam(NamedTuple):
    """The settings of a beam search."""

    width: int
    length_penalty: float = 1.0
    no_repeat_ngram: int | None = None  # no n-gram of this length may occur twice in an output
    nbest: int | None = None  # how many hypotheses to return for a sentence; None: `width`
    patience: int | None = None  # how many of a sentence's hypotheses must finish before it may stop; None: `width`


def beam_search(
    decoding: Decoding,
    logits_mask: LogitsMask,
    max_lengths: Sequence[int],
    beam: Beam,
    tracker: Tracker | None = None,
    with_markers: Sequence[bool] = (),
    min_lengths: Sequence[int] = (),
    shortlist: ShortlistedBatch | None = None,
) -> list[list[Hypothesis]]:
    """Return up to `beam.nbest` hypotheses for each sentence, best first.

    `max_lengths` limits each sentence's output, in tokens before EOS, and wins over `min_lengths`. With a `tracker`,
    every hypothesis meets the constraints of its sentence, so a sentence may get none. `with_markers` says which
    sentences may write the mask's markers, if any may. Those get the whole beam, for the caller to choose from.
    With a `shortlist`, which cannot go with a tracker, `decoding` gives the decoder's states instead of logits.

    Raises FloatingPointError if the logits are not finite.
    """
    if isinstance(decoding, ReplayedDecoding) and tracker is None:
        return _native_search(decoding, logits_mask, max_lengths, beam, with_markers, min_lengths, shortlist)
    search = _BeamSearch(logits_mask, max_lengths, beam, tracker, with_markers, min_lengths, shortlist)
    tokens = None
    while len(search.sentences):
        stop_if_abandoned()
        parents, tokens = search.advance(decoding.step(tokens))
        decoding.select(parents)
    return search.results(np.where(with_markers or False, beam.width, beam.nbest or beam.width))


def _native_search(
    decoding: ReplayedDecoding,
    logits_mask: LogitsMask,
    max_lengths: Sequence[int],
    beam: Beam,
    with_markers: Sequence[bool],
    min_lengths: Sequence[int],
    shortlist: ShortlistedBatch | None,
) -> list[list[Hypothesis]]:
    """Do what `_BeamSearch` defines, in kernels/native/beam.cpp."""
    limits = np.zeros((len(max_lengths), 4), np.int32)  # the most and the fewest tokens, the first mask, and nbest
    limits[:, 0], limits[:, 1], limits[:, 3] = max_lengths, min_lengths or 0, beam.nbest or beam.width
    if any(with_markers):
        limits[np.array(with_markers), 2:] = logits_mask.WITH_MARKERS, beam.width
    fields = (*shortlist.layer, shortlist.source_ids, shortlist.source_offsets) if shortlist else None
    settings = beam.width, float(beam.length_penalty), beam.no_repeat_ngram or 0, beam.patience or beam.width
    found: list[list[Hypothesis]] = decoding.native.beam_search(
        logits_mask.masks, logits_mask.visible, logits_mask.end, limits, settings, fields, Hypothesis, stop_if_abandoned
    )
    return found


class _Finished(NamedTuple):
    """The hypotheses that ended at one step. Each field has a row for each of them."""

    sentences: Array
    scores: Array
    log_probs: Array
    tokens: Ids


class _BeamSearch:
    """The state of a search. Each live hypothesis is a row.

    A sentence has one row before the first step and `beam.width` rows after it, and none once it is done.
    """

    def __init__(
        self,
        logits_mask: LogitsMask,
        max_lengths: Sequence[int],
        beam: Beam,
        tracker: Tracker | None,
        with_markers: Sequence[bool],
        min_lengths: Sequence[int],
        shortlist: ShortlistedBatch | None,
    ) -> None:
        self._logits_mask, self._beam, self._tracker, self._shortlist = logits_mask, beam, tracker, shortlist
        self._max_lengths = np.array(max_lengths)
        self._min_lengths = np.array(min_lengths) if min_lengths else None
        self._mask_offsets = np.array(with_markers, np.int32) * logits_mask.WITH_MARKERS if any(with_markers) else None
        count = len(max_lengths)
        self.sentences = np.arange(count)  # those that are not done yet
        self._log_probs: Array = np.zeros((count, 1))  # [sentences, rows of each]
        self._tokens: Ids = np.empty((count, 0), np.int32)  # [rows, length]
        self._blank = np.ones(count, bool)  # [rows]
        self._finished: list[_Finished] = []
        self._finished_counts = np.zeros(count, int)  # for each sentence of the batch
        self._best_scores = np.full(count, -np.inf)  # of each sentence's finished hypotheses

    def advance(self, logits: Array) -> tuple[Ids, Ids]:
        """Take one step. Return for each new row the old row that it extends, and the token that it adds."""
        width = self._beam.width
        log_probs, parents, tokens = self._candidates(logits)  # [sentences, candidates], best first
        ends = (tokens == self._logits_mask.end) & (log_probs > -np.inf)
        length_factor = (self._tokens.shape[1] + 1) ** self._beam.length_penalty
        # EOS counts only if it ranks within the beam. That makes a beam of one the same as greedy search.
        self._finish(ends[:, :width], log_probs, parents, length_factor)

        # The next beam consists of the best candidates that do not end.
        beams = np.arange(len(self.sentences))[:, None], np.argsort(ends, axis=1, kind="stable")[:, :width]
        log_probs = np.where(ends, -np.inf, log_probs)[beams]
        searching = self._may_improve(log_probs.max(1) / length_factor)
        parents, tokens = parents[beams][searching].ravel(), tokens[beams][searching].ravel()

        self.sentences, self._log_probs = self.sentences[searching], log_probs[searching]
        self._tokens = np.column_stack([self._tokens[parents], tokens])
        self._blank = self._blank[parents] & ~self._logits_mask.visible[tokens]
        if self._tracker:
            self._tracker.select(parents, tokens)
        return parents, tokens

    def results(self, nbest: Array) -> list[list[Hypothesis]]:
        """Return the best finished hypotheses of each sentence. `nbest` has their number for each, or one for all."""
        results: list[list[Hypothesis]] = [[] for _ in self._max_lengths]
        if not self._finished:
            return results
        sentences = np.concatenate([step.sentences for step in self._finished])
        scores = np.concatenate([step.scores for step in self._finished])
        log_probs = np.concatenate([step.log_probs for step in self._finished])
        rows = [(step.tokens, row) for step in self._finished for row in range(len(step.tokens))]

        # Most hypotheses are not wanted, so they are ranked as arrays before any becomes a Python object.
        order = np.lexsort((-scores, sentences))
        rank_in_sentence = np.arange(len(order)) - np.searchsorted(sentences[order], sentences[order])
        order = order[rank_in_sentence < np.broadcast_to(nbest, len(results))[sentences[order]]]
        max_lengths = self._max_lengths.tolist()
        columns = order.tolist(), sentences[order].tolist(), scores[order].tolist(), log_probs[order].tolist()
        for index, sentence, score, log_prob in zip(*columns, strict=True):
            step_tokens, row = rows[index]
            tokens = step_tokens[row].tolist()
            results[sentence].append(Hypothesis(score, log_prob, tokens, len(tokens) == max_lengths[sentence]))
        return results

    def _finish(self, ends: Array, log_probs: Array, parents: Ids, length_factor: float) -> None:
        """Record the candidates that `ends` marks as finished hypotheses."""
        live_sentence, rank = np.nonzero(ends)
        if len(rank):
            sentences, totals = self.sentences[live_sentence], log_probs[live_sentence, rank]
            scores = totals / length_factor
            self._finished.append(_Finished(sentences, scores, totals, self._tokens[parents[live_sentence, rank]]))
            np.maximum.at(self._best_scores, sentences, scores)
            np.add.at(self._finished_counts, sentences, 1)

    def _may_improve(self, best_live_scores: Array) -> Array:
        """Tell for each live sentence whether its search goes on.

        It stops when a whole beam has finished, and no live hypothesis would win even if it could end now at no cost.
        """
        too_few = self._finished_counts[self.sentences] < (self._beam.patience or self._beam.width)
        to_beat = np.where(too_few, -np.inf, self._best_scores[self.sentences])
        may_improve: Array = best_live_scores > to_beat
        return may_improve

    def _candidates(self, logits: Array) -> tuple[Array, Ids, Ids]:
        """Return the total log-probabilities, the parent rows and the tokens of each sentence's best extensions.

        There are twice as many as the beam is wide, because up to half of them may be EOS.
        """
        count, rows_each = self._log_probs.shape
        log_probs, tokens = self._extensions(logits, np.repeat(self._max_lengths[self.sentences], rows_each))
        totals = (self._log_probs.reshape(-1, 1) + log_probs).reshape(count, -1)  # [sentences, rows * extensions]
        ranked = self._tracker.rank(totals, tokens) if self._tracker else np.argsort(-totals, axis=1, kind="stable")
        sentence, best = np.arange(count)[:, None], ranked[:, : 2 * self._beam.width]
        parents = (sentence * rows_each + best // tokens.shape[1]).astype(np.int32)
        return totals[sentence, best], parents, tokens.reshape(count, -1)[sentence, best]

    def _extensions(self, logits: Array, max_lengths: Array) -> tuple[Array, Ids]:
        """Return the log-probabilities and the ids of the next tokens that could enter the beam: [rows, extensions]."""
        rows, remaining, kernel_set = len(logits), max_lengths - self._tokens.shape[1], kernels.of(logits)
        too_short = self._blank
        if self._min_lengths is not None:
            least = np.repeat(self._min_lengths[self.sentences], rows // len(self.sentences))
            too_short = too_short | (self._tokens.shape[1] < least)
        masks, mask_of_row = self._logits_mask.masks, self._logits_mask.choose_masks(too_short, remaining)
        if self._mask_offsets is not None:
            mask_of_row += np.repeat(self._mask_offsets[self.sentences], rows // len(self.sentences))
        if self._tracker:
            masks, mask_of_row = masks[mask_of_row], np.arange(rows, dtype=np.int32)  # each row gets its own copy
            wanted = self._tracker.restrict(masks, remaining)
        banned = repeating_tokens(self._tokens, self._beam.no_repeat_ngram)

        # One of a row's extensions may be EOS, so a beam needs a spare. Greedy search stops at EOS and needs none.
        spare = 1 if self._beam.width > 1 else 0
        shape = rows, self._beam.width + spare + banned.shape[1]
        log_probs, tokens = np.empty(shape, logits.dtype), np.empty(shape, np.int32)
        normalizers = np.empty(rows, logits.dtype)
        if self._shortlist:
            sentences = np.repeat(self.sentences, rows // len(self.sentences))
            self._shortlist.top_tokens(logits, sentences, masks, mask_of_row, (log_probs, tokens, normalizers))
        else:
            kernel_set.top_tokens(logits, masks, mask_of_row, log_probs, tokens, normalizers)
        if not np.isfinite(normalizers).all():
            raise FloatingPointError("the model's output is not finite")
        for column in banned.T:
            log_probs[tokens == column[:, None]] = -np.inf

        if self._tracker:  # the tokens that advance a constraint are candidates, however unlikely they are
            forced = np.take_along_axis(kernel_set.to_host(logits), wanted, 1) - normalizers[:, None]
            return np.hstack([log_probs, np.where(wanted < 0, -np.inf, forced)]), np.hstack([tokens, wanted.clip(0)])
        return log_probs, tokens
