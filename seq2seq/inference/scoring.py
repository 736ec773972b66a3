"""How likely a model finds given translations."""

from collections.abc import Sequence
from typing import NamedTuple

from seq2seq.data.batch import Batch, PackedSequences, group_by_tokens
from seq2seq.errors import InputError
from seq2seq.kernels import Workers
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.text.normalization import normalize

MAX_TOKENS = 4096  # a side; the time that attention takes grows with the square
_BATCH_TOKENS = 2048


class EncodedPair(NamedTuple):
    source: list[int]
    target: list[int]

    @property
    def scorable(self) -> bool:
        return max(len(self.source), len(self.target)) <= MAX_TOKENS


def encode_pairs(loaded: LoadedModel, sources: Sequence[str], targets: Sequence[str]) -> list[EncodedPair]:
    tokenizers, lowercase = loaded.tokenizers, loaded.text.lowercase
    source_ids = tokenizers.source.encode([loaded.text.as_source(text) for text in sources])
    target_ids = tokenizers.target.encode([normalize(text, lowercase) for text in targets])
    return [EncodedPair(*pair) for pair in zip(source_ids, target_ids, strict=True)]


def require_scorable(pair: EncodedPair, where: str) -> EncodedPair:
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
    """Of each target given its source, the end mark included."""
    lengths = [len(source) + len(target) for source, target in pairs]
    groups = list(group_by_tokens(range(len(pairs)), lengths, batch_tokens or _BATCH_TOKENS))
    model = loaded.translation_model()
    results = workers.map(lambda group: model.log_probs(as_batch([pairs[i] for i in group])), groups)
    return [value for result in results for value in result.tolist()]
