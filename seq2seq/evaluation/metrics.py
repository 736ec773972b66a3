"""BLEU, chrF, accuracy and edit distance against one or more references."""

import logging
import re
import statistics
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from sacrebleu.metrics.bleu import BLEU
from sacrebleu.metrics.chrf import CHRF

from seq2seq.errors import InputError
from seq2seq.text.normalization import is_unspaced

log = logging.getLogger(__name__)

MIN_TELLING_BLEU = 5  # Below it, BLEU rests on a handful of 4-grams, and chrF ranks models better.
_BLEU_TOKENIZERS = ("13a", "intl", "zh", "char", "none", "ja-mecab", "ko-mecab")  # the others download a model


class Scores(NamedTuple):
    """A translation model's scores on a test set. The fields are the keys of `s2s valid --json`."""

    bleu: float
    chrf: float
    length_ratio: float  # the outputs' length over the references', in BLEU's tokens
    accuracy: float  # the share of outputs that equal a reference
    edit_distance: float  # the mean, in characters, to the nearest reference
    cer: float  # character error rate: all edits over all characters of the nearest references
    loss: float | None  # in nats for each target token; None if no pair is short enough to score
    sentences: int
    signature: str  # sacreBLEU's
    languages: Mapping[str, "Scores"] | None = None  # Those of each target language, if the others are their means.

    @classmethod
    def mean(cls, by_language: Mapping[str | None, "Scores"]) -> "Scores":
        """Return the plain mean over the languages, in which a small one counts as much as a large one."""
        first, *others = every = by_language.values()
        if not others:
            return first
        numbers = ("bleu", "chrf", "length_ratio", "accuracy", "edit_distance", "cer")
        means: dict[str, Any] = {name: statistics.fmean(getattr(one, name) for one in every) for name in numbers}
        losses = [one.loss for one in every if one.loss is not None]
        return cls(
            **means,
            loss=statistics.fmean(losses) if losses else None,
            sentences=sum(one.sentences for one in every),
            signature=" ".join(dict.fromkeys(one.signature for one in every)),
            languages={str(name): one for name, one in by_language.items()},
        )

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Scores":
        languages = {name: cls(**one) for name, one in values.get("languages", {}).items()}
        return cls(**{**values, "languages": languages or None})

    def as_dict(self) -> dict[str, Any]:
        """Return the object that `s2s valid --json` prints. It has `languages` only if there are several."""
        values = self._asdict()
        if languages := values.pop("languages"):
            values["languages"] = {name: one.as_dict() for name, one in languages.items()}
        return values

    def __str__(self) -> str:
        loss = "-" if self.loss is None else f"{self.loss:.3f}"
        for_each = "".join(f"\n  {name}: {one}" for name, one in (self.languages or {}).items())
        return (
            f"BLEU {self.bleu:.2f}, chrF {self.chrf:.2f}, exact {self.accuracy:.1%}, "
            f"length ratio {self.length_ratio:.3f}, loss {loss}, "
            f"edit distance {self.edit_distance:.2f}, CER {self.cer:.1%}{for_each}"
        )


class NearestReference(NamedTuple):
    text: str
    edit_distance: int


class References:
    """The references of a test set, and the metrics that compare a system's outputs with them.

    As in sacreBLEU, `versions[k][i]` is the kth reference of sentence i.
    """

    def __init__(self, versions: Sequence[Sequence[str]], bleu_tokenizer: str | None = None, warn: bool = True) -> None:
        if bleu_tokenizer is not None and bleu_tokenizer not in _BLEU_TOKENIZERS:
            raise InputError(f"bleu_tokenizer must be one of {', '.join(_BLEU_TOKENIZERS)}, not {bleu_tokenizer!r}.")
        self.versions = versions
        self.bleu_tokenizer = tokenize = bleu_tokenizer or _suitable_tokenizer(versions[0])
        if warn and tokenize != "none" and any(map(is_tokenized, versions)):
            log.warning(
                "The references are tokenized, with a space before the full stop. Their scores are not comparable "
                "with those of plain text, which is what most papers report."
            )
        try:
            self.bleu = BLEU(tokenize=tokenize, force=True, references=versions)
        except RuntimeError as error:
            if "pip install" not in str(error):  # that is how sacreBLEU says that MeCab is missing
                raise
            raise InputError(
                f"sacreBLEU's tokenizer {tokenize} is not installed. {' '.join(str(error).split())}"
            ) from None
        self.chrf = CHRF(references=versions)

    def suit_bleu(self) -> bool:
        """Tell whether the references are long enough for BLEU, which counts 4-grams and is noise on shorter text."""
        return statistics.median(len(self.bleu.tokenizer(text).split()) for text in self.versions[0]) >= 4

    def score(self, hypotheses: Sequence[str], loss: float | None) -> Scores:
        """Compute every metric. The loss needs the model, so the caller supplies it."""
        bleu, nearest = self.bleu.corpus_score(hypotheses, None), self.nearest(hypotheses)
        edits = sum(reference.edit_distance for reference in nearest)
        return Scores(
            bleu=min(bleu.score, 100.0),  # rounding can take a perfect score past 100
            chrf=self.chrf.corpus_score(hypotheses, None).score,
            length_ratio=bleu.ratio,
            accuracy=statistics.fmean(self.exact_matches(hypotheses)),
            edit_distance=edits / len(hypotheses),
            cer=edits / max(1, sum(len(reference.text) for reference in nearest)),
            loss=loss,
            sentences=len(hypotheses),
            signature=str(self.bleu.get_signature()),
        )

    def exact_matches(self, hypotheses: Sequence[str]) -> list[bool]:
        """Tell for each hypothesis whether it equals one of its references."""
        return [hypothesis in references for hypothesis, *references in zip(hypotheses, *self.versions, strict=True)]

    def nearest(self, hypotheses: Sequence[str]) -> list[NearestReference]:
        """Return for each hypothesis the reference at the least Levenshtein distance. The first one wins a tie."""
        from rapidfuzz.distance import Levenshtein

        nearest = []
        for hypothesis, *references in zip(hypotheses, *self.versions, strict=True):
            distances = [Levenshtein.distance(hypothesis, reference) for reference in references]
            least = min(distances)
            nearest.append(NearestReference(references[distances.index(least)], least))
        return nearest


def is_tokenized(references: Sequence[str]) -> bool:
    """Tell whether most sentences have a space before the full stop, which no language writes.

    French does write one before `?` and `!`, so those are not counted.
    """
    sentences = [text for text in references if text.endswith(".") and not text.endswith(("..", ". ."))]
    spaced = sum(text.endswith(" .") for text in sentences)
    return spaced > len(sentences) / 2 and spaced >= len(references) / 10


def _suitable_tokenizer(references: Sequence[str]) -> str:
    """Choose sacreBLEU's tokenizer by the script of a sample of the references.

    Its default, 13a, splits at spaces and punctuation, and so finds no words in Chinese, Japanese or Thai.
    """
    sample = references[:: len(references) // 1000 + 1]
    letters = "".join(character for text in sample for character in text if character.isalpha())
    unspaced = sum(map(is_unspaced, letters))
    hangul, han = len(re.findall("[\uac00-\ud7a3]", letters)), len(re.findall("[\u3400-\u9fff]", letters))
    if unspaced + hangul <= len(letters) / 4:
        return "13a"
    return "zh" if han > 0.9 * (unspaced + hangul) else "char"
