"""Scoring a translation model on a test set, for `Model.evaluate` and validation during training."""

import logging
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self

from seq2seq.arguments import as_texts, is_iterable
from seq2seq.errors import ArgumentTypeError, InputError
from seq2seq.evaluation.metrics import References, Scores
from seq2seq.inference import scoring
from seq2seq.kernels import Workers
from seq2seq.storage.loaded_model import LoadedModel
from seq2seq.text.normalization import normalize

log = logging.getLogger(__name__)


class ItemResult(NamedTuple):
    """The result for one sentence. The fields are the keys of `s2s valid --format jsonl`."""

    source: str
    reference: str  # the nearest one
    translation: str
    correct: bool
    edit_distance: int
    references: list[str]


class TestSet:
    """Sources with their normalised references, ready to score one model's translations again and again.

    `references[k][i]` is the kth reference of source i. The loss is that of the first references.
    """

    __test__ = False  # pytest would take it for a test by its name

    def __init__(
        self,
        loaded: LoadedModel,
        sources: Sequence[str],
        references: Sequence[Sequence[str]],
        bleu_tokenizer: str | None = None,
    ) -> None:
        self._loaded, self.sources, self.references = loaded, sources, references
        self._metrics = References(references, bleu_tokenizer)
        pairs = scoring.encode_pairs(loaded, sources, references[0])
        self.longer_sides = [max(len(source), len(target)) - 1 for source, target in pairs]  # in tokens, without EOS
        self._pairs = [pair for pair in pairs if pair.scorable]
        self.target_tokens = sum(len(pair.target) for pair in self._pairs)
        if left_out := len(sources) - len(self._pairs):
            log.warning("The loss leaves out %d pairs with a side of over %d tokens.", left_out, scoring.MAX_TOKENS)

    @classmethod
    def from_texts(
        cls,
        loaded: LoadedModel,
        sources: Sequence[str],
        references: Iterable[str | Iterable[str]],
        bleu_tokenizer: str | None = None,
    ) -> Self:
        """Check and normalise what a program passes in.

        `references` has an item for each source, which is a string or a list of that source's references. sacreBLEU's
        layout, `[first_references, second_references]`, is recognised too, unless it has as many lists as there are
        sources: then each list is taken to belong to one source.
        """
        if isinstance(references, str) or not is_iterable(references):
            raise ArgumentTypeError("Give a list of references, with a string or a list of strings for each source.")
        items = [item if isinstance(item, str) else as_texts(item) for item in references]
        by_source: Sequence[Sequence[str]] = [as_texts([item]) if isinstance(item, str) else item for item in items]
        if len(items) != len(sources) and all(isinstance(item, list) and len(item) == len(sources) for item in items):
            by_source = list(zip(*items, strict=True))
        if len(by_source) != len(sources):
            raise InputError(
                f"There are {len(sources)} sources, but {len(by_source)} references. Give one string for each source, "
                "or a list of all its references."
            )
        if not (by_source and all(by_source)):
            raise InputError("There must be at least one source to score, and a reference for each.")
        # A source with fewer references than others repeats its last, which changes no score.
        versions = [
            [normalize(texts[min(k, len(texts) - 1)], loaded.text.lowercase) for texts in by_source]
            for k in range(max(map(len, by_source)))
        ]
        return cls(loaded, sources, versions, bleu_tokenizer)

    @property
    def bleu_tokenizer(self) -> str:
        return self._metrics.bleu_tokenizer

    def suits_bleu(self) -> bool:
        return self._metrics.suit_bleu()

    def evaluate(self, hypotheses: Sequence[str], workers: Workers, batch_tokens: int | None = None) -> Scores:
        """Score these translations of the sources, and compute the model's loss on the references."""
        log_prob = sum(scoring.log_probs(self._loaded, workers, self._pairs, batch_tokens))
        return self._metrics.score(hypotheses, loss=-log_prob / self.target_tokens if self._pairs else None)

    def item_results(self, hypotheses: Sequence[str]) -> list[ItemResult]:
        """Return the result for each of these translations."""
        rows = zip(self.sources, hypotheses, self._metrics.nearest(hypotheses), *self.references, strict=True)
        return [
            ItemResult(source, nearest, hypothesis, distance == 0, distance, references)
            for source, hypothesis, (nearest, distance), *references in rows
        ]
