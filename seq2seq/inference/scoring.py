"""The log-probability that a model gives to translations that already exist."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from seq2seq.data.batch import Batch, PackedSequences, group_by_tokens
from seq2seq.errors import InputError
from seq2seq.kernels import Workers
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.text.normalization import normalize

if TYPE_CHECKING:
    from seq2seq.data.corpus import Corpus

MAX_TOKENS = 4096  # on each side of a pair, since the time that attention takes grows with the square of the length
_BATCH_TOKENS = 2048
_WINDOW_PAIRS = 4096  # that are read from a corpus at a time


class EncodedPair(NamedTuple):
    """The token ids of a pair. Each side ends in EOS."""

    source: list[int]
    target: list[int]

    @property
    def scorable(self) -> bool:
        return max(len(self.source), len(self.target)) <= MAX_TOKENS


def encode_pairs(loaded: LoadedModel, sources: Sequence[str], targets: Sequence[str]) -> list[EncodedPair]:
    """Normalise and tokenise the pairs as the model's training data was."""
    tokenizers, lowercase = loaded.tokenizers, loaded.text.lowercase
    source_ids = tokenizers.source.encode([loaded.text.as_source(text) for text in sources])
    target_ids = tokenizers.target.encode([normalize(text, lowercase) for text in targets])
    return [EncodedPair(*pair) for pair in zip(source_ids, target_ids, strict=True)]


def require_scorable(pair: EncodedPair, where: str) -> EncodedPair:
    """Return the pair, or refuse it if it is too long. `where` names it in the message."""
    if not pair.scorable:
        raise InputError(f"{where} has a side longer than the limit of {MAX_TOKENS} tokens. Split it into sentences.")
    return pair


def as_batch(pairs: Sequence[EncodedPair]) -> Batch:
    return Batch(
        PackedSequences.of([pair.source for pair in pairs]), PackedSequences.of([pair.target for pair in pairs])
    )


def log_probs(
    loaded: LoadedModel, workers: Workers, pairs: Sequence[EncodedPair], batch_tokens: int | None = None
) -> list[float]:
    """Return the log-probability of each target given its source, summed over its tokens and EOS."""
    lengths = [len(source) + len(target) for source, target in pairs]
    groups = list(group_by_tokens(range(len(pairs)), lengths, batch_tokens or _BATCH_TOKENS))
    model = loaded.translation_model()
    results = workers.map(lambda group: model.log_probs(as_batch([pairs[i] for i in group])), groups)
    return [value for result in results for value in result.tolist()]


def score_corpus(loaded: LoadedModel, workers: Workers, corpus: Corpus) -> Iterator[float]:
    """Yield the `log_probs` of a corpus. It is read a window at a time, so that it may be larger than memory."""
    from seq2seq.data.corpus import Skips  # Imported here, so that translating a line does not wait for the readers.

    pairs = corpus.pairs(Skips())
    while window := list(islice(pairs, _WINDOW_PAIRS)):
        encoded = encode_pairs(loaded, [pair.source for pair in window], [pair.target for pair in window])
        for pair, ids in zip(window, encoded, strict=True):
            require_scorable(ids, f"{pair.file}, line {pair.line}")
        yield from log_probs(loaded, workers, encoded)
