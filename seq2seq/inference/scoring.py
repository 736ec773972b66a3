"""How likely a model finds given translations."""

from collections.abc import Sequence
from typing import NamedTuple

from seq2seq.data.batch import Batch, Sentences, group_by_tokens
from seq2seq.data.text import normalize
from seq2seq.errors import InputError
from seq2seq.inference.folder import Bundle
from seq2seq.kernels import Workers

MAX_TOKENS = 4096  # a side; the time that attention takes grows with the square
_BATCH_TOKENS = 2048


class EncodedPair(NamedTuple):
    source: list[int]
    target: list[int]

    @property
    def scorable(self) -> bool:
        return max(len(self.source), len(self.target)) <= MAX_TOKENS


def encode_pairs(bundle: Bundle, sources: Sequence[str], targets: Sequence[str]) -> list[EncodedPair]:
    tokenizers, lowercase = bundle.tokenizers, bundle.text.lowercase
    source_ids = tokenizers.source.encode([bundle.text.as_source(text) for text in sources])
    target_ids = tokenizers.target.encode([normalize(text, lowercase) for text in targets])
    return [EncodedPair(*pair) for pair in zip(source_ids, target_ids, strict=True)]


def require_scorable(pair: EncodedPair, where: str) -> EncodedPair:
    if not pair.scorable:
        raise InputError(f"{where} has a side longer than the limit of {MAX_TOKENS} tokens. Split it into sentences.")
    return pair


def as_batch(pairs: Sequence[EncodedPair]) -> Batch:
    return Batch(Sentences.of([pair.source for pair in pairs]), Sentences.of([pair.target for pair in pairs]))


def log_probs(
    bundle: Bundle, workers: Workers, pairs: Sequence[EncodedPair], batch_tokens: int | None = None
) -> list[float]:
    """Of each target given its source, the end mark included."""
    lengths = [len(source) + len(target) for source, target in pairs]
    groups = list(group_by_tokens(range(len(pairs)), lengths, batch_tokens or _BATCH_TOKENS))
    model = bundle.translation_model()
    results = workers.map(lambda group: model.log_probs(as_batch([pairs[i] for i in group])), groups)
    return [value for result in results for value in result.tolist()]
