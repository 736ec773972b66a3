"""A model's scores on a test set. `s2s valid` and validation during training are both this."""

import logging
import statistics
from collections.abc import Sequence

from seq2seq.data.corpus import Corpus, Pair, Skips
from seq2seq.errors import InputError
from seq2seq.evaluation.metrics import References, Scores
from seq2seq.inference import scoring
from seq2seq.kernels import Workers
from seq2seq.storage.loaded_model import LoadedModel

log = logging.getLogger(__name__)


class TestSet:
    """Normalised sources, and one or more references for each. No pair is dropped: sacreBLEU would drop none."""

    __test__ = False  # for pytest, which goes by the name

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
        self.longer_sides = [max(len(source), len(target)) - 1 for source, target in pairs]  # in tokens
        self._pairs = [pair for pair in pairs if pair.scorable]
        self.target_tokens = sum(len(pair.target) for pair in self._pairs)
        if left_out := len(sources) - len(self._pairs):
            log.warning("The loss leaves out %d pairs with a side of over %d tokens.", left_out, scoring.MAX_TOKENS)

    def suits_bleu(self) -> bool:
        """BLEU counts runs of four tokens, so it is zero, or mere noise, on shorter targets."""
        return statistics.median(len(self._metrics.bleu.tokenizer(text).split()) for text in self.references[0]) >= 4

    def evaluate(self, hypotheses: Sequence[str], workers: Workers, batch_tokens: int | None = None) -> Scores:
        bleu = self._metrics.bleu.corpus_score(hypotheses, None)
        log_prob = sum(scoring.log_probs(self._loaded, workers, self._pairs, batch_tokens))
        return Scores(
            bleu=min(bleu.score, 100.0),  # rounding can pass it
            chrf=self._metrics.chrf.corpus_score(hypotheses, None).score,
            length_ratio=bleu.ratio,
            accuracy=self._metrics.accuracy(hypotheses),
            loss=-log_prob / self.target_tokens if self._pairs else None,
            sentences=len(hypotheses),
            signature=str(self._metrics.bleu.get_signature()),
        )


def read_test_pairs(corpora: Sequence[Corpus], lowercase: bool) -> tuple[list[str], list[str]]:
    """Return the sources and the references."""
    pairs = pairs_to_score(corpora, lowercase)
    return [pair.source for pair in pairs], [pair.target for pair in pairs]


def pairs_to_score(corpora: Sequence[Corpus], lowercase: bool) -> list[Pair]:
    """Pairs with an empty side are kept, and announced."""
    skips = Skips()
    pairs = [pair for corpus in corpora for pair in corpus.pairs(skips, lowercase)]
    for reason, count in skips.counts.items():
        log.info("%d entries are %s, and are not scored (%s).", count, reason, skips.where(reason))
    for pair in pairs:
        if not pair.source or not pair.target:
            skips.add("empty", pair.file, pair.line)
    if skips.counts["empty"] == len(pairs):
        raise InputError(f"{', '.join(corpus.name for corpus in corpora)}: there is no pair with both sides to score.")
    if count := skips.counts["empty"]:
        log.warning("%d of the pairs to score have an empty side (%s). They are kept.", count, skips.where("empty"))
    return pairs
