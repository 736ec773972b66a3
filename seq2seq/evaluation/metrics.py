"""BLEU, chrF and accuracy against one or more references."""

import logging
import re
import statistics
from collections.abc import Sequence
from typing import NamedTuple

from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

from seq2seq.errors import InputError
from seq2seq.text.normalization import is_unspaced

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
