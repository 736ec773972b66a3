"""A model's scores on a test set. `s2s valid` and validation during training are both this."""

import logging
import re
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

from seq2seq.data.corpus import Corpus, Pair, Skips
from seq2seq.data.text import is_unspaced
from seq2seq.errors import InputError
from seq2seq.inference import scoring
from seq2seq.inference.folder import Bundle
from seq2seq.kernels import Workers

log = logging.getLogger(__name__)


class Scores(NamedTuple):
    bleu: float
    chrf: float
    length_ratio: float
    accuracy: float
    loss: float | None  # None if no pair is short enough to score
    sentences: int
    signature: str

    def __str__(self) -> str:
        loss = "-" if self.loss is None else f"{self.loss:.3f}"
        return (
            f"BLEU {self.bleu:.2f}, chrF {self.chrf:.2f}, exact {self.accuracy:.1%}, "
            f"length ratio {self.length_ratio:.3f}, loss {loss}"
        )


class References:
    """One or more for each sentence, and the metrics that compare an output with them."""

    def __init__(self, versions: Sequence[Sequence[str]], bleu_tokenizer: str | None = None) -> None:
        self.versions, tokenize = versions, bleu_tokenizer or _suitable_tokenizer(versions[0])
        if tokenize != "none" and any(map(_is_tokenized, versions)):
            log.warning(
                "The references are tokenized, with a space before the full stop. Their scores are not comparable "
                "with those of plain text, which is what most papers report."
            )
        try:
            self.bleu = BLEU(tokenize=tokenize, force=True, references=versions)
        except RuntimeError as error:
            if "pip install" not in str(error):  # with which sacreBLEU asks for MeCab
                raise
            raise InputError(
                f"sacreBLEU's tokenizer {tokenize} is not installed. {' '.join(str(error).split())}"
            ) from None
        self.chrf = CHRF(references=versions)

    def accuracy(self, hypotheses: Sequence[str]) -> float:
        return statistics.fmean(one in options for one, *options in zip(hypotheses, *self.versions, strict=True))


class TestSet:
    """Normalised sources, and one or more references for each. No pair is dropped: sacreBLEU would drop none."""

    __test__ = False  # for pytest, which goes by the name

    def __init__(
        self,
        bundle: Bundle,
        sources: Sequence[str],
        references: Sequence[Sequence[str]],
        bleu_tokenizer: str | None = None,
    ) -> None:
        self._bundle, self.sources, self.references = bundle, sources, references
        self._metrics = References(references, bleu_tokenizer)
        pairs = scoring.encode_pairs(bundle, sources, references[0])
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
        log_prob = sum(scoring.log_probs(self._bundle, workers, self._pairs, batch_tokens))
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


def _is_tokenized(references: Sequence[str]) -> bool:
    """No language writes a space before a full stop. French does before `?` and `!`, so those say nothing."""
    sentences = [text for text in references if text.endswith(".") and not text.endswith(("..", ". ."))]
    spaced = sum(text.endswith(" .") for text in sentences)
    return spaced > len(sentences) / 2 and spaced >= len(references) / 10


def _suitable_tokenizer(references: Sequence[str]) -> str:
    """sacreBLEU's default splits at spaces and punctuation, which finds no words in some scripts."""
    letters = [
        character for text in references[:: len(references) // 1000 + 1] for character in text if character.isalpha()
    ]
    unspaced = sum(map(is_unspaced, letters))
    text = "".join(letters)
    hangul, han = len(re.findall("[\uac00-\ud7a3]", text)), len(re.findall("[\u3400-\u9fff]", text))
    if unspaced + hangul <= len(letters) / 4:
        return "13a"
    return "zh" if han > 0.9 * (unspaced + hangul) else "char"
