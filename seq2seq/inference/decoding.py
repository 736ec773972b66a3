"""The stage that runs the model: it sorts encoded pieces into batches, and searches the batches on all threads."""

import math
import secrets
from collections.abc import Callable, Sequence

from seq2seq.data.batch import PackedSequences, group_by_tokens
from seq2seq.data.tokenizers.base import Tokenizer
from seq2seq.inference.lines import Piece
from seq2seq.inference.options import SPARE_TOKENS, UNCOUNTED_TOKENS, DecodingOptions
from seq2seq.kernels import Array, Workers
from seq2seq.search.beam import Beam, beam_search
from seq2seq.search.constraints import Constraints, Tracker
from seq2seq.search.decoding import Decoding, Hypothesis
from seq2seq.search.logits_mask import LogitsMask
from seq2seq.search.sampling import sample_search
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.text.special_tokens import MARKERS, SYNTHETIC

_BATCH_FLOATS = 2**21  # In a batch of the default size, this is source tokens × beam × the model's width.

# Searches one batch. It gets the started model and the indices of the batch's pieces, and returns their hypotheses.
_BatchSearch = Callable[[Decoding, list[int]], list[list[Hypothesis]]]


class BatchDecoder:
    """Finds the hypotheses of encoded pieces. It knows nothing of text."""

    def __init__(self, loaded: LoadedModel, workers: Workers) -> None:
        self._model, self._workers = loaded.translation_model(), workers
        self._length_ratio, self._dim = loaded.text.length_ratio, loaded.network.config.dim
        self._prefix_length = loaded.tokenizers.source.prefix_length
        target = loaded.tokenizers.target
        self._usual_mask = _logits_mask(target)
        self._raw_mask = _logits_mask(target, allowed=target.unknown) if target.writes_unknown else self._usual_mask

    def search(self, pieces: Sequence[Piece], options: DecodingOptions) -> list[list[Hypothesis]]:
        """Return `options.nbest` hypotheses for each piece, from beam search or from sampling.

        In a beam search, a piece with stand-ins may write markers, but nothing makes it write the right ones. So it
        gets all the hypotheses of its beam.
        """
        if options.sampling:
            return self._sample(pieces, options)
        beam = Beam(options.width, options.penalty, options.no_repeat_ngram, options.nbest)

        def search_batch(decoding: Decoding, batch: list[int]) -> list[list[Hypothesis]]:
            max_lengths = [self._max_length(pieces[i], options) for i in batch]
            with_markers = [bool(pieces[i].stand_ins) for i in batch]
            min_lengths = self._min_lengths([pieces[i] for i in batch], options)
            return beam_search(decoding, self._mask(options), max_lengths, beam, None, with_markers, min_lengths)

        return self._in_batches(pieces, options, search_batch)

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

        def search_batch(decoding: Decoding, batch: list[int]) -> list[list[Hypothesis]]:
            max_lengths = [self._max_length(pieces[i], options, constraints[i].length) for i in batch]
            tracker = Tracker([constraints[i] for i in batch], self._usual_mask.end, continues_word)
            min_lengths = self._min_lengths([pieces[i] for i in batch], options)
            return beam_search(decoding, self._mask(options), max_lengths, beam, tracker, (), min_lengths)

        return self._in_batches(pieces, options, search_batch)

    def _sample(self, pieces: Sequence[Piece], options: DecodingOptions) -> list[list[Hypothesis]]:
        """Draw the samples. A piece's position seeds them, so batches, threads and windows make no difference."""
        sampling = options.sampling
        assert sampling
        seed = secrets.randbits(63) if sampling.seed is None else int(sampling.seed)

        def search_batch(decoding: Decoding, batch: list[int]) -> list[list[Hypothesis]]:
            return sample_search(
                decoding,
                self._mask(options),
                [self._max_length(pieces[i], options) for i in batch],
                sampling,
                [(seed, *pieces[i].position) for i in batch],
                samples=options.nbest,
                length_penalty=options.penalty,
                no_repeat_ngram=options.no_repeat_ngram,
            )

        return self._in_batches(pieces, options, search_batch)

    def _mask(self, options: DecodingOptions) -> LogitsMask:
        return self._raw_mask if options.raw else self._usual_mask

    def _max_length(self, piece: Piece, options: DecodingOptions, forced_tokens: int = 0) -> int:
        return options.max_length or math.ceil(self._length_ratio * self._length(piece)) + SPARE_TOKENS + forced_tokens

    def _min_lengths(self, pieces: Sequence[Piece], options: DecodingOptions) -> list[int]:
        ratio = options.min_length_ratio
        return [int(ratio * (self._length(piece) - UNCOUNTED_TOKENS)) for piece in pieces] if ratio else []

    def _length(self, piece: Piece) -> int:
        """Count the tokens of the piece's own text."""
        return len(piece.ids) - 1 - self._prefix_length

    def _in_batches(
        self, pieces: Sequence[Piece], options: DecodingOptions, search_batch: _BatchSearch
    ) -> list[list[Hypothesis]]:
        """Search all batches on the workers, and return the hypotheses in the order of the pieces."""

        def start_and_search(batch: list[int]) -> list[list[Hypothesis]]:
            return search_batch(self._model.start(PackedSequences.of([pieces[i].ids for i in batch])), batch)

        batch_tokens = options.batch_tokens or _BATCH_FLOATS // self._dim // options.width
        batches = _batches([len(piece.ids) for piece in pieces], batch_tokens, self._workers.count)
        found: dict[int, list[Hypothesis]] = {}
        for batch, hypotheses in zip(batches, self._workers.map(start_and_search, batches), strict=True):
            found.update(zip(batch, hypotheses, strict=True))
        return [found[i] for i in range(len(pieces))]


def _batches(lengths: Sequence[int], batch_tokens: int, threads: int) -> list[list[int]]:
    """Group the indices of sentences by length, into batches of at most `batch_tokens` tokens.

    Sentences of one length end at about the same step. The longest go first, and with several threads the last
    batches are smaller, so that all threads finish together.
    """
    order = sorted(range(len(lengths)), key=lambda i: -lengths[i])
    batches: list[list[int]] = []
    tokens_left, done = sum(lengths), 0
    smallest = max(64, min(batch_tokens // 4, tokens_left // threads + 1))
    while done < len(order):
        size = batch_tokens if threads == 1 else min(batch_tokens, max(smallest, tokens_left // (2 * threads)))
        batch = next(group_by_tokens((order[i] for i in range(done, len(order))), lengths, size))
        batches.append(batch)
        tokens_left -= sum(lengths[i] for i in batch)
        done += len(batch)
    return batches


def _logits_mask(target: Tokenizer, allowed: int | None = None) -> LogitsMask:
    """Suppress our own special tokens too. A marker is then written only for a source that has it."""
    ours = {*MARKERS, SYNTHETIC}
    special = {id: token for id, token in enumerate(target.tokens()) if token in ours}
    visible = [id for id in target.visible() if id not in special]
    markers = [id for id, token in special.items() if token != SYNTHETIC]
    suppressed = [id for id in (*target.suppressed_tokens(), *special) if id != allowed]
    return LogitsMask(target.size, target.end, suppressed, visible, markers)
