"""The stage that runs the model: it sorts encoded pieces into batches, and searches the batches on all threads."""

import bisect
import secrets
from collections.abc import Callable, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from seq2seq.caching import cached_property
from seq2seq.data.batch import PackedSequences
from seq2seq.data.tokenizers.base import Tokenizer
from seq2seq.inference.lines import Piece
from seq2seq.inference.options import SPARE_TOKENS, UNCOUNTED_TOKENS, DecodingOptions
from seq2seq.inference.shortlisting import can_shortlist, shortlisted_layer
from seq2seq.kernels import Array, Ids, Workers
from seq2seq.search.beam import Beam, beam_search
from seq2seq.search.constraints import Constraints, Tracker
from seq2seq.search.decoding import Decoding, Hypothesis
from seq2seq.search.logits_mask import LogitsMask
from seq2seq.search.sampling import sample_search
from seq2seq.search.shortlist import ShortlistedBatch, ShortlistedLayer
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.text.special_tokens import MARKERS, SYNTHETIC

_BATCH_FLOATS = 2**21  # In a batch of the default size, this is source tokens × beam × the model's width.
# A search that runs wholly natively loses nothing by small batches, and a small model's then stay in the cache.
_NATIVE_TOKENS_PER_DIM, _NATIVE_BATCH_PER_DIM = 10, 30  # the most source tokens, and source tokens × beam
_DIM_FOR_SHARING = 256  # From this width on, threads with no batch of their own gain by sharing another's products.


class _Started(NamedTuple):
    """A batch that is ready to be searched."""

    indices: list[int]  # of its pieces
    decoding: Decoding
    max_lengths: list[int]
    shortlist: ShortlistedBatch | None


class BatchDecoder:
    """Finds the hypotheses of encoded pieces. It knows nothing of text."""

    def __init__(self, loaded: LoadedModel, workers: Workers) -> None:
        self._model, self._workers = loaded.translation_model(), workers
        self._length_ratio, self._dim = loaded.text.length_ratio, loaded.network.config.dim
        self._prefix_length = loaded.tokenizers.source.prefix_length
        target = loaded.tokenizers.target
        self._usual_mask = logits_mask_of(target)
        self._raw_mask = logits_mask_of(target, allowed=target.unknown) if target.writes_unknown else self._usual_mask
        self._loaded = loaded
        self._shares_products = self._dim >= _DIM_FOR_SHARING

    def search(self, pieces: Sequence[Piece], options: DecodingOptions) -> list[list[Hypothesis]]:
        """Return `options.nbest` hypotheses for each piece, from beam search or from sampling.

        In a beam search, a piece with stand-ins may write markers, but nothing makes it write the right ones. So it
        gets all the hypotheses of its beam.
        """
        if options.sampling:
            return self._sample(pieces, options)
        beam = Beam(options.width, options.penalty, options.no_repeat_ngram, options.nbest)

        def search_batch(batch: _Started) -> list[list[Hypothesis]]:
            own = [pieces[i] for i in batch.indices]
            with_markers, min_lengths = [bool(piece.stand_ins) for piece in own], self._min_lengths(own, options)
            limits = batch.max_lengths, beam, None, with_markers, min_lengths
            return beam_search(batch.decoding, self._mask(options), *limits, batch.shortlist)

        layer, size = None if options.raw else self._shortlisted_layer, _BATCH_FLOATS // self._dim
        if self._model.can_replay:
            size = min(size, self._dim * min(_NATIVE_TOKENS_PER_DIM * options.width, _NATIVE_BATCH_PER_DIM))
        return self._in_batches(pieces, options, search_batch, size, layer=layer)

    def search_with_constraints(
        self,
        pieces: Sequence[Piece],
        constraints: Sequence[Constraints],
        continues_word: Array,
        options: DecodingOptions,
        patience: int | None = None,
    ) -> list[list[Hypothesis]]:
        """Return up to a whole beam of hypotheses that meet each piece's constraints, and perhaps none.

        `continues_word` tells for each target token whether it continues the word before it: [vocab].
        """
        beam = Beam(options.width, options.penalty, options.no_repeat_ngram, patience=patience)

        def search_batch(batch: _Started) -> list[list[Hypothesis]]:
            tracker = Tracker([constraints[i] for i in batch.indices], self._usual_mask.end, continues_word)
            min_lengths = self._min_lengths([pieces[i] for i in batch.indices], options)
            return beam_search(batch.decoding, self._mask(options), batch.max_lengths, beam, tracker, (), min_lengths)

        return self._in_batches(pieces, options, search_batch, forced_tokens=[one.length for one in constraints])

    def _sample(self, pieces: Sequence[Piece], options: DecodingOptions) -> list[list[Hypothesis]]:
        """Draw the samples. A piece's position seeds them, so batches, threads and windows make no difference."""
        sampling = options.sampling
        assert sampling
        seed = secrets.randbits(63) if sampling.seed is None else int(sampling.seed)

        def search_batch(batch: _Started) -> list[list[Hypothesis]]:
            return sample_search(
                batch.decoding,
                self._mask(options),
                batch.max_lengths,
                sampling,
                [(seed, *pieces[i].position) for i in batch.indices],
                samples=options.nbest,
                length_penalty=options.penalty,
                no_repeat_ngram=options.no_repeat_ngram,
            )

        return self._in_batches(pieces, options, search_batch)

    @cached_property
    def _shortlisted_layer(self) -> ShortlistedLayer | None:
        loaded = self._loaded
        if loaded.shortlist and can_shortlist(loaded) and loaded.network.kernels.on_host:
            return shortlisted_layer(loaded.network, loaded.shortlist, self._usual_mask)
        return None

    def _mask(self, options: DecodingOptions) -> LogitsMask:
        return self._raw_mask if options.raw else self._usual_mask

    def _max_lengths(self, lengths: Array, forced_tokens: Sequence[int], options: DecodingOptions) -> Array:
        if options.max_length:
            return np.full(len(lengths), options.max_length)
        own_tokens = lengths - 1 - self._prefix_length
        limits: Array = np.ceil(self._length_ratio * own_tokens).astype(int) + SPARE_TOKENS + (forced_tokens or 0)
        return limits

    def _min_lengths(self, pieces: Sequence[Piece], options: DecodingOptions) -> list[int]:
        ratio = options.min_length_ratio
        return [int(ratio * (self._length(piece) - UNCOUNTED_TOKENS)) for piece in pieces] if ratio else []

    def _length(self, piece: Piece) -> int:
        """Count the tokens of the piece's own text."""
        return len(piece.ids) - 1 - self._prefix_length

    def _in_batches(
        self,
        pieces: Sequence[Piece],
        options: DecodingOptions,
        search_batch: Callable[[_Started], list[list[Hypothesis]]],
        size: int | None = None,
        forced_tokens: Sequence[int] = (),
        layer: ShortlistedLayer | None = None,
    ) -> list[list[Hypothesis]]:
        """Search all batches on the workers, and return the hypotheses in the order of the pieces.

        `size` is a batch's source tokens × beam, unless the options say otherwise.
        """
        if not pieces:
            return []
        ids = [piece.ids for piece in pieces]
        lengths = np.fromiter(map(len, ids), int, len(ids))
        max_lengths = self._max_lengths(lengths, forced_tokens, options)
        positions = np.maximum(lengths, max_lengths + 1)
        batch_tokens = options.batch_tokens or (size or _BATCH_FLOATS // self._dim) // options.width
        # The longest go first, and sentences of one length end at about the same step. Sorting and packing them all at
        # once leaves little for each batch to do with the interpreter's lock.
        order = np.argsort(-lengths, kind="stable")
        indices, limits = order.tolist(), max_lengths[order].tolist()
        sources, most = PackedSequences.of([ids[i] for i in indices]), positions[order].tolist()
        batches = _batches(sources.offsets, batch_tokens, self._workers.count)
        threads = max(1, self._workers.count // len(batches)) if self._shares_products else 1

        def start_and_search(batch: slice) -> list[list[Hypothesis]]:
            source = sources.cut(batch.start, batch.stop)
            decoding = self._model.start_replay(source, max(most[batch]), threads, with_head=layer is None)
            shortlist = ShortlistedBatch(layer, source.ids, source.offsets) if layer else None
            return search_batch(_Started(indices[batch], decoding, limits[batch], shortlist))

        if self._model.can_replay and len(batches) > 1:
            self._model.recorded(max(most), with_head=layer is None)
        found = list(chain.from_iterable(self._workers.map(start_and_search, batches)))
        return [found[place] for place in order.argsort().tolist()]


def _batches(offsets: Ids, batch_tokens: int, threads: int) -> list[slice]:
    """Cut the sentences into batches of at most `batch_tokens` tokens.

    With several threads the last batches are smaller, so that all threads finish together.
    """
    bounds: list[int] = offsets.tolist()
    batches, start, tokens = [], 0, bounds[-1]
    smallest = max(64, min(batch_tokens // 4, tokens // threads + 1))
    while bounds[start] < tokens:
        share = max(smallest, (tokens - bounds[start]) // (2 * threads))
        size = batch_tokens if threads == 1 else min(batch_tokens, share)
        stop = max(start + 1, bisect.bisect_right(bounds, bounds[start] + size) - 1)
        batches.append(slice(start, stop))
        start = stop
    return batches


def logits_mask_of(target: Tokenizer, allowed: int | None = None) -> LogitsMask:
    """Suppress our own special tokens too. A marker is then written only for a source that has it."""
    ours = {*MARKERS, SYNTHETIC}
    special = {id: token for id, token in enumerate(target.tokens()) if token in ours}
    visible = [id for id in target.visible() if id not in special]
    markers = [id for id, token in special.items() if token != SYNTHETIC]
    suppressed = [id for id in (*target.suppressed_tokens(), *special) if id != allowed]
    return LogitsMask(target.size, target.end, suppressed, visible, markers)
